"""gvae inspect"""

import json
from typing import TYPE_CHECKING

from gvae_cli.commands.console import say_json, say_table
from gvae_cli.commands.options import Checkpoint, Json

if TYPE_CHECKING:
    from gvae_cli.core import Dial


def dial_row(dial: "Dial") -> tuple[str, str, str]:
    from gvae_cli.core.dial import PRIOR_SPAN
    from gvae_cli.core.errors import some

    first, last = dial.slots[0] + 1, dial.slots[-1] + 1
    values = " to ".join(map(dial.describe, dial.span or PRIOR_SPAN))
    if dial.kind in ("choice", "embedding"):
        values = some(dial.classes) if dial.kind == "choice" else "an embedding, with no values to set"
    return f"z{first}" if first == last else f"z{first}-z{last}", dial.name, values


def inspect(checkpoint: Checkpoint, as_json: Json = False) -> None:
    """Describe a checkpoint, its dials and its settings."""
    from gvae_cli.config.settings import flattened
    from gvae_cli.storage.checkpoint import read_header
    from gvae_cli.storage.runs import find_checkpoint, local_data

    header = read_header(path := find_checkpoint(checkpoint))
    if as_json:
        say_json({"path": str(path)} | header.model_dump(mode="json"))
        return
    config, own = header.config, local_data(path, header)
    source = own.shareable().source if own else config.data.source
    facts = {
        "backbone": config.backbone.name,
        "guides": ", ".join(config.guide) or "none",
        "objective": config.objective.name,
        "recipe": config.recipe,
        "preset": ", ".join(filter(None, [config.preset, header.origins.get("preset")])),
        "latents": config.latent_dim,
        "data": f"{source}, {header.data.size:,} examples of {'x'.join(map(str, header.data.shape))}",
        "trained": f"{header.step:,} steps in {header.seconds:.0f} s" + ("" if header.finished else " (unfinished)"),
        **({"kept": f"step {header.best.step:,}, the best in validation"} if header.best and header.finished else {}),
        "seed": config.seed,
        "format": header.format,
    }
    say_table(str(path), ("", ""), facts.items())
    if header.dials:
        say_table("Dials", ("", "", ""), map(dial_row, header.dials))
    settings = dict(flattened(config.plain()))
    rows = [
        (key, json.dumps(value, ensure_ascii=False).strip('"'), header.origins[key])
        for key, value in settings.items()
        if key != "preset" and header.origins.get(key, "default") != "default"
    ]
    if rows:
        say_table("Settings, and where they came from (the rest are plain defaults)", ("", "", ""), rows)
