"""Turns the arguments of `train` into nested settings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gvae_cli.config.backbones import admit
from gvae_cli.config.plan import FOUND
from gvae_cli.config.schema import BUDGETS
from gvae_cli.config.settings import Layer, layered, nested, read_settings, section
from gvae_cli.core import Settings, UserError
from gvae_cli.data.config import NAMED
from gvae_cli.data.metadata import metadata_in
from gvae_cli.storage.migrations import migrated_config

DEFAULT_PARTS: Settings = {"backbone": {"name": "conv-vae"}, "objective": {"name": "vae"}}
INHERITED = "--from"
KEYS = {
    "backbone": "backbone.name",
    "objective": "objective.name",
    "data": "data.source",
    "split_column": "data.split_column",
    "test_values": "data.test_values",
    "deform": "guide.unsupervised.deform",
    **{name: name for name in ("recipe", "preset", "parent", "seed", "latent_dim")},
    **{name: f"data.{name}" for name in ("labels", "attrs", "types", "classes", "group", "crop", "image_size")},
    **{name: f"train.{name}" for name in (*BUDGETS, "batch_size", "lr")},
}
"""Each argument → the setting that it stands for."""


def labels_found(data: Settings) -> list[str]:
    """The tables that lie in a folder of images, unless the settings say which to use."""
    source = str(data.get("source", "shapes"))
    return [] if "labels" in data or source in NAMED else metadata_in(Path(source).expanduser())


def request(
    arguments: dict[str, Any],
    guide: str | Sequence[str] | None,
    config: Path | None,
    options: Settings,
    fresh: bool,
    inherited: Layer | None = None,
) -> Layer:
    """Layer what is inherited, the file, the arguments and the options. Only a `fresh` run gets default parts."""
    given = {
        name: str(value) if isinstance(value, Path) else value for name, value in arguments.items() if value is not None
    }
    if "=" in given.get("split_column", ""):
        given["split_column"], given["test_values"] = (each.strip() for each in given["split_column"].split("=", 1))
    if unknown := given.keys() - KEYS.keys():
        raise TypeError(f"train() got an unexpected keyword argument '{unknown.pop()}'")
    if len(budgets := [f"--{name}" for name in BUDGETS if name in given]) > 1:
        raise UserError(f"{' and '.join(budgets)} each set the budget. Give one of them.")
    stored = migrated_config(read_settings(config)) if config else {}
    typed = layered(
        *(Layer.of("flag", nested(KEYS[name], value)) for name, value in given.items()),
        *(Layer.of("--opt", nested(*pair)) for pair in options.items()),
    )
    if fresh and section(typed.settings, "train").keys() & set(BUDGETS):  # The file's patience goes with its budget.
        stored["train"] = {key: value for key, value in section(stored, "train").items() if key != "patience"}
    asked = layered(
        inherited or Layer.of("default", DEFAULT_PARTS if fresh else {}), Layer.of("--config", stored), typed
    )
    settings = dict(asked.settings)

    if "name" in section(settings, "backbone") and asked.origins["backbone.name"] != INHERITED:
        name = settings["backbone"]["name"]
        settings["backbone"] = settings["backbone"] | {"name": admit(name if isinstance(name, type) else str(name))}
    origins = dict(asked.origins)
    if fresh and (found := labels_found(section(settings, "data"))):
        settings["data"], origins["data.labels"] = settings["data"] | {"labels": found}, FOUND
    if guide:
        names = [name for each in ([guide] if isinstance(guide, str) else guide) for name in each.split(",")]
        if len(set(names)) < len(names) or ("none" in names and len(names) > 1):
            raise UserError(f"--guide {', '.join(names)}: name each guide once, or none alone.")
        names = [name for name in names if name != "none"]
    elif "guide" in stored:
        names = list(section(stored, "guide"))
    elif inherited:
        names = list(inherited.settings["guide"])
    elif fresh:
        data = section(settings, "data")
        names = ["supervised" if data.get("labels") or data.get("attrs") else "unsupervised"]
        if origins.get("data.labels") == FOUND and not data.get("attrs"):
            names, origins["guide"] = list(section(typed.settings, "guide")) or names, FOUND
    else:
        return Layer(settings, asked.origins)
    for name, value in section(typed.settings, "guide").items():
        if not isinstance(value, dict):
            raise UserError(f"A guide's setting needs the guide's name, as in guide.{(names or ['NAME'])[0]}.{name}.")
        if name not in names:
            raise UserError(
                f"'{next(iter(value), '')}' is set for the {name} guide, which is not in use. Add --guide {name}."
            )
    guides = {name: section(settings, "guide").get(name, {}) for name in names}
    return Layer(settings | {"guide": guides}, origins)
