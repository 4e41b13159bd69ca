"""Presets: the defaults for one kind of data. Each is a file in presets/, which also says when it is picked."""

import math
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from gvae_cli.config.parts import Named
from gvae_cli.config.settings import flattened, merged, nested, read_settings, validated
from gvae_cli.core import Config, Recipe, Settings, Words
from gvae_cli.core.errors import choose
from gvae_cli.data.traits import PHRASES, Trait, Traits

COUNTS = ("channels", "signal")
"""Traits that are not worth saying when they are 0."""
FOLDER = Path(__file__).with_name("presets")


class Range(Config):
    least: float = -math.inf
    below: float = math.inf


def within(ranges: dict[Trait, Range], traits: Traits) -> bool:
    return all(each.least <= traits.get(trait, math.nan) < each.below for trait, each in ranges.items())


class Measured(Config):
    """A value that is one of the data's traits."""

    trait: Trait
    times: float = 1.0
    least: float


class Rule(Config):
    """Settings as in a run's config.toml, beside the conditions under which they apply."""

    model_config = ConfigDict(extra="allow")
    part: Words = ()
    """The backbone, objective or guides that must be in use."""
    recipe: Recipe | None = None
    when: dict[Trait, Range] = Field(default_factory=dict)


def with_traits(value: Any, traits: Traits) -> Any:
    if not isinstance(value, dict):
        return value
    if "trait" not in value:
        return {key: with_traits(each, traits) for key, each in value.items()}
    measured = validated(Measured, value)
    return max(measured.least, round(measured.times * traits.get(measured.trait, 0), 2))


class Preset(Config):
    about: str
    when: dict[Trait, Range] = Field(default_factory=dict)
    """The data that it is picked for. With none, it is used only by name."""
    or_when: dict[Trait, Range] = Field(default_factory=dict)
    """Other data that it is picked for."""
    priority: int = 0
    """Of several that suit the data, the highest is picked."""
    rules: tuple[Rule, ...] = ()

    def settings(self, recipes: dict[Named, Recipe], recipe: Recipe, traits: Traits) -> Settings:
        """`recipes` has each part in use, with the recipe that its own keys follow. Other keys follow `recipe`."""

        def recipe_of(key: str) -> Recipe:
            return next((own for part, own in recipes.items() if key.startswith(f"{part.key}.")), recipe)

        def in_use(rule: Rule) -> set[str]:
            """What a rule does for a guide is part of that guide's recipe, whichever keys it sets."""
            kept = (part for part, own in recipes.items() if part.kind != "guide" or rule.recipe in (None, own))
            return {part.name.partition(":")[0] for part in kept}

        return merged(
            *(
                nested(key, value)
                for rule in self.rules
                if set(rule.part) <= in_use(rule) and within(rule.when, traits)
                for key, value in flattened(with_traits(rule.model_extra, traits))
                if rule.recipe in (None, recipe_of(key))
            )
        )


@cache
def presets() -> dict[str, Preset]:
    paths = sorted(FOLDER.glob("*.toml"))
    return {path.stem: validated(Preset, read_settings(path), f"presets.{path.stem}") for path in paths}


def pick_preset(asked: object, traits: Traits) -> tuple[str, str]:
    """The name of the preset to use, and why."""
    if asked is not None:
        return choose("preset", str(asked), presets()), "as asked"
    suiting = {
        name: ranges
        for name, each in presets().items()
        for ranges in (each.or_when, each.when)
        if ranges and within(ranges, traits)
    }
    name = max(suiting, key=lambda name: presets()[name].priority)
    found = ", ".join(
        PHRASES[trait].format(traits[trait]) for trait in suiting[name] if traits[trait] or trait not in COUNTS
    )
    return name, f"for {presets()[name].about}" + f" ({found})" * bool(found)
