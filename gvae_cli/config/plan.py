"""The resolver: completes what a user asked for with defaults, and records where each value came from.

Later wins: the config classes' fields, `defaults` in its order, what is worked out from those, and the user.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gvae_cli.config.parts import Named, complete, parts_in
from gvae_cli.config.preset import pick_preset, presets
from gvae_cli.config.schema import BUDGETS, RunConfig
from gvae_cli.config.settings import Layer, flattened, layered, merged, nested, section, validated
from gvae_cli.core import DataSpec, Recipe, Settings, UserError
from gvae_cli.data.config import NAMED, DataConfig
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.load import describe, load_data
from gvae_cli.data.pretrained import EarlyLayers
from gvae_cli.data.symmetry import SYMMETRIES, objections
from gvae_cli.data.traits import SAMPLE, Traits, traits_of

RECIPES: dict[Recipe, Settings] = {
    "fast": {"train": {"steps": 5000}},
    "paper": {
        "density": 0,
        "train": {"epochs": 128, "lr": 1e-4, "betas": (0.9, 0.999), "decoupled": False, "warmup": 0, "cooldown": 0},
    },
}
MOST_EPOCHS, LEAST_STEPS = 300, 1000
"""A default budget in steps is cut for small data sets, which would only be memorised."""
PATIENCE = 0.2
TRAINED_PER_VALIDATED, MOST_VALIDATIONS = 35, 60
"""Training sees this many images for each that is validated, which keeps validation under 5% of the time."""
WORKED_OUT, CHECKED, FOUND = "worked out", "checked", "found"


@dataclass(frozen=True)
class Plan:
    """Everything that is settled before the first step."""

    config: RunConfig
    data: Dataset
    spec: DataSpec
    origins: dict[str, str]
    """Where each setting came from, unless it is its field's own default. For `preset`, why it was picked."""

    @property
    def steps(self) -> int:
        """0 for a budget in minutes."""
        return steps_in(self.config, self.spec)


def steps_in(config: RunConfig, spec: DataSpec) -> int:
    train = config.train
    return train.steps or math.ceil((train.epochs or 0) * spec.size / (train.batch_size * spec.set_size))


def located(data: DataConfig) -> DataConfig:
    """With absolute paths, so that the settings work from any folder."""

    def absolute(given: str) -> str:
        return str(path.resolve()) if (path := Path(given).expanduser()).exists() else given

    source = data.source if data.source in NAMED else absolute(data.source)
    return data.model_copy(update={"source": source, "labels": tuple(map(absolute, data.labels))})


def with_weights_located(config: RunConfig) -> RunConfig:
    given = config.train.perceptual_weights
    train = config.train.model_copy(update={"perceptual_weights": given and str(Path(given).expanduser().resolve())})
    return config.model_copy(update={"train": train})


def recipe_in(settings: Settings, default: Recipe) -> Recipe:
    if (recipe := settings.get("recipe", default)) not in tuple(RECIPES):
        raise UserError(f"Unknown recipe '{recipe}'. Choose from: {', '.join(RECIPES)}.")
    return recipe


def defaults(asked: Settings, parts: list[Named], preset: str, spec: DataSpec, traits: Traits) -> Layer:
    """What the recipe, the parts and the preset suggest. A part's own keys may follow a recipe of its own."""
    recipe = recipe_in(asked, "fast")
    recipes = {part: recipe_in(part.own(asked), recipe) for part in parts}
    for_the_run = [(part.kind, Layer.of(part.kind, part.cls.run_defaults(recipe, spec))) for part in parts]
    return layered(
        Layer.of(f"recipe {recipe}", RECIPES[recipe]),
        *(data_defaults(part) for part in parts if part.kind == "backbone"),
        *(Layer.of(part.kind, part.placed(part.cls.defaults(own, spec))) for part, own in recipes.items()),
        *(layer for kind, layer in for_the_run if kind == "backbone"),
        Layer.of(f"preset {preset}", presets()[preset].settings(recipes, recipe, traits)),
        *(layer for kind, layer in for_the_run if kind != "backbone"),
    )


def data_defaults(backbone: Named) -> Layer:
    fixed = {"image_size": backbone.cls.image_size} if backbone.cls.image_size else {}
    return Layer.of("backbone", {"data": backbone.cls.data_defaults | fixed})


def data_config(settings: Settings, backbone: Named) -> DataConfig:
    config = located(validated(DataConfig, section(settings, "data"), "data"))
    if (size := backbone.cls.image_size) and config.image_size != tuple(size):
        raise UserError(f"{backbone.name} resizes every image to {size[0]}x{size[1]}. Leave out --image-size.")
    return config


def checked(settings: Settings, parts: list[Named], data: Dataset, spec: DataSpec) -> Layer:
    """Each symmetry that was left to `auto`, settled. Its origin says why."""
    config = complete(merged({"latent_dim": 1}, settings, {"preset": ""}), parts)
    augment, train = config.data.augment, config.train
    if augment.turn is True and spec.is_image and spec.shape[1] != spec.shape[2]:
        raise UserError("data.augment.turn needs square images. Pass --crop or --image-size with one number.")
    if not (names := [name for name in SYMMETRIES if getattr(augment, name) == "auto"]):
        return Layer({}, {})
    network = EarlyLayers(train.perceptual_weights) if train.perceptual and spec.is_image else None
    found = objections(names, data, spec, network)
    if found.get("turn") == "" and any(found.get(name) or not getattr(augment, name) for name in ("mirror", "flip")):
        found["turn"] = "a half-turn would swap the sides"
    return layered(
        *(
            Layer.of(f"{CHECKED}: {reason or 'harmless'}", nested(f"data.augment.{name}", not reason))
            for name, reason in found.items()
        )
    )


def worked_out(asked: Settings, suggested: Settings, parts: list[Named], data: Dataset, spec: DataSpec) -> Layer:
    """The defaults that follow from the other settings."""
    settings = merged({"latent_dim": 1}, suggested, asked, {"preset": ""})
    config, (_, objective, *guides) = complete(settings, parts), parts
    slots = sum(guide.claim(settings, spec) for guide in guides)
    latent_dim = max(slots, suggested.get("latent_dim", max(10, slots + config.free_latents)))

    train: Settings = {}
    images, steps = config.train.batch_size * spec.set_size, steps_in(config, spec)
    if any(budget in section(asked, "train") for budget in BUDGETS):
        train = {"patience": 0} if config.train.patience else {}
    else:
        enough = max(
            math.ceil(MOST_EPOCHS * spec.size * max(spec.turns, config.data.augment.symmetries) / images), LEAST_STEPS
        )
        if config.train.steps and steps > enough:
            train["steps"] = steps = enough
        if config.recipe == "fast" and config.data.validation_share and "patience" not in section(suggested, "train"):
            train["patience"] = PATIENCE
    if config.data.validation_share and not config.train.validate_every:
        validated_images = min(len(data.splits["validation"]), config.data.validation_limit)
        every = max(TRAINED_PER_VALIDATED * validated_images / images, steps / MOST_VALIDATIONS)
        train["validate_every"] = 50 * max(1, math.ceil(every / 50))
    return Layer.of(WORKED_OUT, {"latent_dim": latent_dim + objective.claim(settings, spec), "train": train})


def with_suited_parts(asked: Layer, spec: DataSpec) -> Layer:
    """The parts that nobody named follow from the data."""
    if asked.origins.get("backbone.name") == "default" and not spec.is_image:
        own = section(asked.settings, "backbone") | {"name": "feature-vae"}
        asked = Layer(asked.settings | {"backbone": own}, asked.origins)
    if asked.origins.get("guide") == FOUND and not spec.attributes:
        asked = Layer(asked.settings | {"guide": {"unsupervised": {}}}, asked.origins)
    return asked


def asked_traits(asked: Settings) -> Traits:
    """What the user's own settings say of the run. They are not yet validated."""
    latents = asked.get("latent_dim", asked.get("free_latents"))
    return {
        "latents": latents if isinstance(latents, int) else 0,
        "guides": len(section(asked, "guide")),
        "adam": int(section(asked, "train").get("optimiser") == "adam"),
    }


def make_plan(asked: Layer, load: Callable[[DataConfig], Dataset] = load_data, cuda: bool = False) -> Plan:
    """`asked` names its backbone, objective and guides; all else may be left out."""
    backbone = parts_in(asked.settings)[0]
    reading = data_config(layered(data_defaults(backbone), asked).settings, backbone)
    data = load(reading)
    spec = describe(data, reading)
    backbone = (parts := parts_in((asked := with_suited_parts(asked, spec)).settings))[0]
    traits: Traits = traits_of(data.training_sample(SAMPLE), spec.signal) | {"images": spec.size, "cuda": int(cuda)}
    traits |= asked_traits(asked.settings)
    preset, reason = pick_preset(asked.settings.get("preset"), traits)

    # The preset may change how the data is read, and the backbone's settings say how large a set is.
    first = layered(defaults(asked.settings, parts, preset, spec, traits), asked).settings
    if (wanted := data_config(first, backbone)).for_reading() != reading.for_reading():
        spec = describe(data := load(wanted), wanted)
    spec = spec.model_copy(update={"set_size": backbone.config(first).members})

    suggested = defaults(asked.settings, parts, preset, spec, traits)
    asked = layered(asked, checked(merged(suggested.settings, asked.settings), parts, data, spec))
    full = layered(suggested, worked_out(asked.settings, suggested.settings, parts, data, spec), asked)
    config = complete(full.settings | {"preset": preset, "data": data_config(full.settings, backbone)}, parts)
    origins = {key: full.origins[key] for key, _ in flattened(config.plain()) if key in full.origins}
    return Plan(with_weights_located(config), data, spec, origins | {"preset": reason})
