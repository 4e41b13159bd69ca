"""An experiment, settled for one recipe and one set of changes: says what is left, does it, and gathers the results."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from PIL import Image
from pydantic import BaseModel

from gvae_cli.config.schema import Choice
from gvae_cli.config.settings import flattened, section, validated
from gvae_cli.core import Recipe, Results, Settings, UserError, did_you_mean
from gvae_cli.core.errors import choose
from gvae_cli.data.config import DataConfig
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.load import load_data
from gvae_cli.render import pictures
from gvae_cli.reproduce.experiment import Experiment, Line
from gvae_cli.reproduce.figures import PICTURES
from gvae_cli.reproduce.jobs import Job, job_for
from gvae_cli.reproduce.measures import MEASURES

PATHS = ("data.source", "data.labels", "measure.weights")
"""Changes that the results leave out, since they are local paths."""


def chosen[T: BaseModel](kind: str, choice: Choice | None, known: dict[str, type[T]], changes: Settings) -> T | None:
    if choice is None:
        if section(changes, kind):
            raise UserError(f"This experiment has no {kind}, so {kind}.{next(iter(changes[kind]))} does nothing.")
        return None
    return validated(known[choose(kind, choice.name, known)], choice.settings | section(changes, kind), kind)


class Study:
    """Building it reads the data and checks every setting, and writes nothing."""

    def __init__(
        self,
        experiment: Experiment,
        recipe: Recipe,
        seeds: int | None,
        changes: Settings,
        out: Path,
        device: torch.device,
    ) -> None:
        if fixed := changes.keys() & {"seed", "recipe"}:
            raise UserError(f"Use --seeds and --recipe, in place of --opt {fixed.pop()}.")
        self.experiment, self.recipe, self.device = experiment, recipe, device
        self.measure = chosen("measure", experiment.measure, MEASURES, changes)
        self.picture = chosen("picture", experiment.picture, PICTURES, changes)
        stand_in = experiment.standing_in(changes)
        self.title = f"{experiment.title} ({stand_in.label})" if stand_in else experiment.title

        self.changes = {key: str(value) for key, value in flattened(changes) if key not in PATHS}
        self.loaded: dict[str, Dataset] = {}
        for_runs = {key: value for key, value in changes.items() if key not in ("measure", "picture")}
        self.lines: list[tuple[Line, list[Job]]] = [
            (line, [job_for(settings, self.load, out, device) for settings in line.runs])
            for line in experiment.lines(recipe, seeds if self.measure else 1, for_runs)
        ]
        if not (jobs := [job for _, job in self.jobs()]):
            raise UserError(f"This experiment has nothing to run under --recipe {recipe}.")
        for name in section(changes, "guide"):
            if name not in (used := {guide for job in jobs for guide in job.plan.config.guide}):
                raise did_you_mean("guide in this experiment", name, sorted(used))
        self.data = jobs[0].plan.data
        if self.picture:
            self.picture.check(self.data)
        self.method: Results = {}
        """All that a measurement depends on, besides the run."""
        if self.measure and experiment.measure:
            self.method = {"name": experiment.measure.name} | self.measure.prepare(self.data, device)

    def load(self, config: DataConfig) -> Dataset:
        if (key := config.model_dump_json()) not in self.loaded:
            self.loaded[key] = load_data(config)
        return self.loaded[key]

    def jobs(self) -> Iterator[tuple[Line, Job]]:
        """Seed by seed, so that every row has been tried before any is repeated."""
        pairs = [(line, job) for line, jobs in self.lines for job in jobs]
        return iter(sorted(pairs, key=lambda pair: pair[1].plan.config.seed))

    def forecast(self) -> list[Results]:
        """For each line, its runs, how many are finished, and about how many seconds the rest will train for."""
        found = []
        for line, jobs in self.lines:
            if jobs:
                left = [job.steps_left() for job in jobs]
                seconds = sum(left) * jobs[0].seconds_a_step() if any(left) else 0
                found.append({"name": line.name, "runs": len(jobs), "finished": left.count(0), "seconds": seconds})
        return found

    def metrics(self, job: Job) -> dict[str, float]:
        return job.measured(self.method, partial(self.measure, device=self.device)) if self.measure else {}

    def results(self) -> Results:
        def run(job: Job) -> Results:
            position = job.position()
            budget = {"steps": position.step, "batch_size": job.plan.config.train.batch_size}
            about = {"seed": job.plan.config.seed, "folder": f"runs/{job.run.folder.name}"} | budget
            return about | {"seconds": round(position.seconds, 1), "figures": self.metrics(job)}

        rows: list[Results] = [
            {"name": line.row.name, "case": line.case.name, "origin": line.row.origin, "published": line.published}
            | {"runs": [run(job) for job in jobs]}
            for line, jobs in self.lines
        ]
        measured = {name for row in rows for each in row["runs"] for name in each["figures"]}
        for column in self.experiment.columns:
            if column.figure not in measured:
                raise did_you_mean(f"figure for the column '{column.name}':", column.figure, sorted(measured))
        splits, holdout = self.data.splits, self.data.held_out
        data = {"name": self.data.name, "train": len(splits["train"]), "test": len(splits[holdout])}
        about = {"title": self.title, "recipe": self.recipe, "data": data | {"holdout": holdout}}
        return about | {"changes": self.changes, "measure": self.method, "rows": rows}

    def drawn(self) -> Image.Image | None:
        if self.picture is None:
            return None
        blocks = {line.name: self.picture(jobs[0].subject(), jobs[0].plan.data) for line, jobs in self.lines if jobs}
        return pictures.gallery(self.title, blocks, self.picture.across)
