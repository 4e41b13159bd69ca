"""Turns the arguments of `train` into nested settings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gvae_cli.config.backbones import admit
from gvae_cli.config.schema import BUDGETS
from gvae_cli.config.settings import Layer, layered, nested, read_settings, section
from gvae_cli.core import Settings, UserError
from gvae_cli.storage.migrations import migrated_config

DEFAULT_PARTS: Settings = {"backbone": {"name": "conv-vae"}, "objective": {"name": "vae"}}
KEYS = {
    "backbone": "backbone.name",
    "objective": "objective.name",
    "data": "data.source",
    "deform": "guide.unsupervised.deform",
    **{name: name for name in ("recipe", "preset", "seed", "latent_dim")},
    **{name: f"data.{name}" for name in ("labels", "attrs", "types", "classes", "group", "crop", "image_size")},
    **{name: f"train.{name}" for name in (*BUDGETS, "batch_size", "lr")},
}
"""Each argument → the setting that it stands for."""


def request(
    arguments: dict[str, Any],
    guide: str | Sequence[str] | None,
    config: Path | None,
    options: Settings,
    fresh: bool,
) -> Layer:
    """Layer the file, the arguments and the dotted options. Only a `fresh` run gets the default parts."""
    given = {
        name: str(value) if isinstance(value, Path) else value for name, value in arguments.items() if value is not None
    }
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
    asked = layered(Layer.of("default", DEFAULT_PARTS if fresh else {}), Layer.of("--config", stored), typed)
    settings = dict(asked.settings)

    if "name" in section(settings, "backbone"):
        name = settings["backbone"]["name"]
        settings["backbone"] = settings["backbone"] | {"name": admit(name if isinstance(name, type) else str(name))}
    if guide:
        names = [name for each in ([guide] if isinstance(guide, str) else guide) for name in each.split(",")]
        if len(set(names)) < len(names) or ("none" in names and len(names) > 1):
            raise UserError(f"--guide {', '.join(names)}: name each guide once, or none alone.")
        names = [name for name in names if name != "none"]
    elif "guide" in stored:
        names = list(section(stored, "guide"))
    elif fresh:
        names = ["supervised" if {"labels", "attrs"} & section(settings, "data").keys() else "unsupervised"]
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
    return Layer(settings | {"guide": guides}, asked.origins)
