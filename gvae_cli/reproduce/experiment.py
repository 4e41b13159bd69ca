"""An experiment as its TOML file gives it, and the runs that it stands for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from gvae_cli.api.request import DEFAULT_PARTS
from gvae_cli.config.schema import Choice
from gvae_cli.config.settings import merged, read_settings, section, validated
from gvae_cli.core import Config, Recipe, Settings, did_you_mean
from gvae_cli.data.files import data_home

FOLDER = Path(__file__).with_name("experiments")
MOST_SEEDS = 100


class ByRecipe(Config):
    """Settings as in a run's config.toml: for both recipes, then for each."""

    run: Settings = Field(default_factory=dict)
    fast: Settings = Field(default_factory=dict)
    paper: Settings = Field(default_factory=dict)

    def settings(self, recipe: Recipe) -> Settings:
        return merged(self.run, getattr(self, recipe))


class Row(ByRecipe):
    name: str
    origin: Literal["paper", "ours", "quoted"] = "paper"
    """A `paper` row has the guides as published and the objective at full weight. A `quoted` one is not run."""
    published: tuple[float, ...] = ()
    """For each case in turn, the paper's figure in each column that has one."""
    per_case: tuple[Settings, ...] = ()


class Case(ByRecipe):
    """A condition under which every row is run."""

    name: str = ""
    seeds: int | None = Field(None, ge=1, le=MOST_SEEDS)


class ResultColumn(Config):
    name: str
    figure: str
    """One of the figures that the measure gives."""
    digits: NonNegativeInt = 2
    published: bool = True


class StandIn(ByRecipe):
    """What to run when the data set, which has to be put in place by hand, is not there."""

    label: str


@dataclass(frozen=True)
class Line:
    """A row under one case, with the settings of each of its runs."""

    row: Row
    case: Case
    published: dict[str, float]
    runs: list[Settings]

    @property
    def name(self) -> str:
        return f"{self.row.name}, {self.case.name}" if self.case.name else self.row.name


class Experiment(ByRecipe):
    title: str
    about: str = ""
    seeds: PositiveInt = Field(1, le=MOST_SEEDS)
    each_seed: bool = False
    """Whether the table lists every seed as well as their mean."""
    measure: Choice | None = None
    picture: Choice | None = None
    stand_in: StandIn | None = None
    cases: tuple[Case, ...] = Field((Case(),), min_length=1)
    columns: tuple[ResultColumn, ...] = ()
    rows: tuple[Row, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def whole(self) -> Self:
        if not (self.measure or self.picture) or bool(self.measure) != bool(self.columns):
            raise ValueError("an experiment needs a picture, or a measure with columns")
        figures = len(self.cases) * sum(column.published for column in self.columns)
        for row in self.rows:
            if len(row.published) not in (0, figures):
                raise ValueError(f"'{row.name}' needs {figures} published figures, or none")
            if len(row.per_case) not in (0, len(self.cases)):
                raise ValueError(f"'{row.name}' needs per_case settings for each of the {len(self.cases)} cases")
        return self

    def standing_in(self, changes: Settings) -> StandIn | None:
        source = section(self.run, "data").get("source", "")
        return None if "source" in section(changes, "data") or (data_home() / source).is_dir() else self.stand_in

    def lines(self, recipe: Recipe, seeds: int | None, changes: Settings) -> Iterator[Line]:
        """`changes` are the user's. The `paper` recipe has none of our additions, and so none of their rows."""
        stand_in = self.standing_in(changes) or ByRecipe()
        names = [column.name for column in self.columns if column.published]
        for number, case in enumerate(self.cases):
            for row in self.rows:
                if recipe == "paper" and row.origin == "ours":
                    continue
                own = [layer.settings(recipe) for layer in (self, stand_in, case, row)]
                settings = merged(DEFAULT_PARTS, {"guide": {}}, *own, *row.per_case[number : number + 1])
                if row.origin == "paper":
                    settings = merged(as_published(settings), settings)
                # A change to a guide or a baseline must not put one into the rows that have none.
                guides = {name: each for name, each in section(changes, "guide").items() if name in settings["guide"]}
                others = {key: each for key, each in changes.items() if key != "baseline" or key in settings}
                settings = merged(settings, others | {"guide": guides, "recipe": recipe})
                if len(self.rows) * len(self.cases) > 1:  # Rows are compared at equal steps, so none may stop early.
                    settings = merged({"train": {"patience": 0}}, settings)
                count = 0 if row.origin == "quoted" else seeds or case.seeds or self.seeds
                published = dict(zip(names, row.published[number * len(names) :], strict=False))
                yield Line(row, case, published, [settings | {"seed": seed} for seed in range(count)])


def as_published(settings: Settings) -> Settings:
    guides = {name: {"recipe": "paper"} for name in section(settings, "guide")}
    return {"guide": guides, "density": 0, "train": {"regularisation": (1, 1)}}


def read(path: Path) -> Experiment:
    return validated(Experiment, read_settings(path))


def built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.toml"))}


def find(name: str) -> dict[str, Experiment]:
    """A file, or a built-in experiment. One in several parts gives them all."""
    if name.lower().endswith(".toml"):
        return {Path(name).stem: read(Path(name).expanduser())}
    wanted = re.sub(r"[\s_-]+(?=\d)", "", name.strip().casefold())
    found = {each: read(path) for each, path in built_in().items() if wanted in (each, each.partition("-")[0])}
    if not found:
        raise did_you_mean("experiment", name, built_in())
    return found
