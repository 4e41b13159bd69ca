"""Completes a user's settings with the defaults of the recipe, the parts and the data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gvae_cli.core import DataSpec, Recipe, Settings, UserError
from gvae_cli.data.config import DataConfig
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.load import NAMED, describe, load_data
from gvae_cli.engine.backbones import backbone_class, variant_of
from gvae_cli.engine.config import BUDGETS, RunConfig
from gvae_cli.engine.model import claims, reserved
from gvae_cli.engine.registry import find
from gvae_cli.engine.settings import merged, section, validated

RECIPES: dict[Recipe, Settings] = {
    "fast": {"train": {"steps": 5000}},
    "paper": {
        "train": {
            "epochs": 128,
            "lr": 1e-4,
            "betas": (0.9, 0.999),
            "decoupled": False,
            "warmup": 0,
            "cooldown": 0,
        }
    },
}
MOST_EPOCHS, LEAST_STEPS = 300, 1000
"""A default budget in steps is cut for small data sets, which would only be memorised."""
FREE_LATENTS = 6


@dataclass(frozen=True)
class Plan:
    """Everything that is settled before the first step."""

    config: RunConfig
    data: Dataset
    spec: DataSpec

    @property
    def steps(self) -> int:
        """0 for a budget in minutes."""
        train = self.config.train
        return train.steps or math.ceil((train.epochs or 0) * self.spec.size / (train.batch_size * self.spec.set_size))


def located(data: DataConfig) -> DataConfig:
    """With absolute paths, so that the settings work from any folder."""
    given = {"source": None if data.source in NAMED else data.source, "labels": data.labels}
    paths = {key: Path(value).expanduser() for key, value in given.items() if value}
    return data.model_copy(update={key: str(path.resolve()) for key, path in paths.items() if path.exists()})


def recipe_in(settings: Settings, default: Recipe) -> Recipe:
    if (recipe := settings.get("recipe", default)) not in tuple(RECIPES):
        raise UserError(f"Unknown recipe '{recipe}'. Choose from: {', '.join(RECIPES)}.")
    return recipe


def make_plan(settings: Settings, load: Callable[[DataConfig], Dataset] = load_data) -> Plan:
    """`settings` names its backbone, objective and guides; all else may be left out."""
    recipe = recipe_in(settings, "fast")
    backbone_name, objective_name = (section(settings, kind)["name"] for kind in ("backbone", "objective"))
    backbone, objective = backbone_class(backbone_name), find("objective", objective_name)
    guides = {name: find("guide", name) for name in section(settings, "guide")}

    data_config = located(validated(DataConfig, backbone.data_defaults | section(settings, "data"), "data"))
    if backbone.image_size:
        if data_config.image_size not in (None, backbone.image_size):
            side = "x".join(map(str, backbone.image_size))
            raise UserError(f"{backbone_name} resizes every image to {side}. Leave out --image-size.")
        data_config = data_config.model_copy(update={"image_size": backbone.image_size})
    data = load(data_config)
    spec = describe(data, data_config)

    def completed(part: Any, given: Settings, where: str) -> Settings:
        own = {key: value for key, value in given.items() if key not in ("name", "recipe")}
        given = merged(part.defaults(recipe_in(given, recipe), spec), own)
        return validated(part.config_class, given, where).model_dump(mode="json", exclude_none=True)

    backbone_settings = completed(backbone, section(settings, "backbone") | variant_of(backbone_name), "backbone")
    spec = spec.model_copy(update={"set_size": backbone.config_class(**backbone_settings).members})
    suggested = merged(
        RECIPES[recipe],
        *(part.run_defaults(recipe, spec) for part in (backbone, objective, *guides.values())),
    )
    full = merged({"latent_dim": 1}, suggested, settings)
    full["data"] = merged(
        backbone.data_defaults, full.get("data", {}), data_config.model_dump(include={"source", "labels", "image_size"})
    )
    full["backbone"] = {"name": backbone_name} | backbone_settings
    full["objective"] = {"name": objective_name} | completed(objective, full["objective"], "objective")
    full["guide"] = {
        name: completed(guide, section(full["guide"], name), f"guide.{name}") for name, guide in guides.items()
    }
    config = validated(RunConfig, full)

    if "latent_dim" not in settings:
        slots = sum(claims(config, spec).values())
        latent_dim = max(slots, suggested.get("latent_dim", max(10, slots + FREE_LATENTS)))
        config = config.model_copy(update={"latent_dim": latent_dim + reserved(config, spec)})
    if config.train.steps and not any(budget in section(settings, "train") for budget in BUDGETS):
        enough = math.ceil(MOST_EPOCHS * spec.size * spec.turns / (config.train.batch_size * spec.set_size))
        steps = min(config.train.steps, max(enough, LEAST_STEPS))
        config = config.model_copy(update={"train": config.train.model_copy(update={"steps": steps})})
    return Plan(config, data, spec)
