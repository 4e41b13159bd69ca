"""gvae list"""

from gvae_cli.commands.console import say_json, say_table
from gvae_cli.commands.options import Json


def listing(as_json: Json = False) -> None:
    """List the installed backbones, guides and objectives, the presets, and the named data sets."""
    from gvae_cli.config.preset import presets
    from gvae_cli.config.registry import BASES, summaries
    from gvae_cli.data.config import NAMED

    found = {f"{kind}s": summaries(kind) for kind in BASES}
    found |= {"presets": {name: f"For {each.about}" for name, each in presets().items()}, "data": NAMED}
    if as_json:
        say_json(found)
        return
    for title, lines in found.items():
        say_table(title.capitalize(), ("", ""), lines.items())
