"""A model in words: what it is, and what its dials take."""

import json
from collections.abc import Iterator
from pathlib import Path

from gvae_cli.config.settings import flattened
from gvae_cli.core import Dial
from gvae_cli.core.dial import PRIOR_SPAN
from gvae_cli.core.errors import some
from gvae_cli.core.results import ResultTable
from gvae_cli.storage.header import Header
from gvae_cli.storage.runs import local_data


def spelled(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).strip('"')


def dial_row(dial: Dial) -> tuple[str, str, str]:
    first, last = dial.slots[0] + 1, dial.slots[-1] + 1
    values = " to ".join(map(dial.describe, dial.span or PRIOR_SPAN))
    if dial.kind in ("choice", "embedding"):
        values = some(dial.classes) if dial.kind == "choice" else "an embedding, with no values to set"
    return f"z{first}" if first == last else f"z{first}-z{last}", dial.name, values


def model_tables(path: Path, header: Header) -> Iterator[ResultTable]:
    config, own, features = header.config, local_data(path, header), header.preprocess.features
    source = own.shareable().source if own else config.data.source
    facts = {
        "backbone": config.backbone.name,
        "guides": ", ".join(config.guide) or "none",
        "objective": config.objective.name,
        "recipe": config.recipe,
        "preset": ", ".join(filter(None, [config.preset, header.origins.get("preset")])),
        "latents": config.latent_dim,
        "data": f"{source}, {header.data.size:,} examples of {len(features) or 'x'.join(map(str, header.data.shape))}",
        **({"features": some(each.name for each in features)} if features else {}),
        "trained": f"{header.step:,} steps in {header.seconds:.0f} s"
        + ", from an earlier model" * bool(config.parent)
        + " (unfinished)" * (not header.finished),
        **({"kept": f"step {header.best.step:,}, the best in validation"} if header.best and header.finished else {}),
        "seed": config.seed,
        "format": header.format,
    }
    yield ResultTable(str(path), ("", ""), [(name, str(value)) for name, value in facts.items()])
    if header.dials:
        yield ResultTable("Dials", ("", "", ""), list(map(dial_row, header.dials)))


def settings_table(header: Header) -> ResultTable:
    rows = [
        (key, spelled(value), header.origins[key])
        for key, value in flattened(header.config.plain())
        if key != "preset" and header.origins.get(key, "default") != "default"
    ]
    return ResultTable("Settings, and where they came from (the rest are plain defaults)", ("", "", ""), rows)
