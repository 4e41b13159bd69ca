"""gvae inspect"""

from typing import TYPE_CHECKING

from gvae_cli.commands.console import say_json, say_table
from gvae_cli.commands.options import Checkpoint, Json

if TYPE_CHECKING:
    from gvae_cli.core import Dial


def dial_row(dial: "Dial") -> tuple[str, str, str]:
    from gvae_cli.core.errors import some

    first, last = dial.slots[0] + 1, dial.slots[-1] + 1
    values = f"about {dial.describe(-2)} to {dial.describe(2)}"
    if dial.kind in ("choice", "embedding"):
        values = some(dial.classes) if dial.kind == "choice" else "an embedding, with no values to set"
    return f"z{first}" if first == last else f"z{first}-z{last}", dial.name, values


def inspect(checkpoint: Checkpoint, as_json: Json = False) -> None:
    """Describe a checkpoint and its dials."""
    from gvae_cli.engine.checkpoint import read_header
    from gvae_cli.engine.runs import find_checkpoint

    header = read_header(path := find_checkpoint(checkpoint))
    if as_json:
        say_json({"path": str(path)} | header.model_dump(mode="json"))
        return
    config = header.config
    facts = {
        "backbone": config.backbone.name,
        "guides": ", ".join(config.guide) or "none",
        "objective": config.objective.name,
        "recipe": config.recipe,
        "latents": config.latent_dim,
        "data": f"{config.data.source}, {header.data.size:,} examples of {'x'.join(map(str, header.data.shape))}",
        "trained": f"{header.step:,} steps in {header.seconds:.0f} s" + ("" if header.finished else " (unfinished)"),
        "seed": config.seed,
        "format": header.format,
    }
    say_table(str(path), ("", ""), facts.items())
    if header.dials:
        say_table("Dials", ("", "", ""), map(dial_row, header.dials))
