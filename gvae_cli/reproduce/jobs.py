"""One run of an experiment: where it is kept, how far it has come, and its measurements."""

import hashlib
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from gvae_cli.config.plan import Plan, make_plan
from gvae_cli.config.schema import Choice
from gvae_cli.config.settings import Layer, validated
from gvae_cli.core import Results, Settings, UserError
from gvae_cli.core.errors import choose
from gvae_cli.data.config import DataConfig
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.files import cached
from gvae_cli.evaluation.validation import validator_for
from gvae_cli.model.trained import Trained
from gvae_cli.reproduce.baselines import BASELINES
from gvae_cli.reproduce.baselines.base import Baseline
from gvae_cli.reproduce.baselines.learner import BaselineLearner, stored_position
from gvae_cli.storage.examples import write_record
from gvae_cli.storage.header import Position, read_header
from gvae_cli.storage.runs import Run, run_name
from gvae_cli.training.loop import Report, Trainer
from gvae_cli.training.parallel import World
from gvae_cli.training.vae_learner import VaeLearner

Subject = Trained | Baseline


def digest(*what: object) -> str:
    return hashlib.sha256(json.dumps(what, sort_keys=True).encode()).hexdigest()[:12]


class Job(ABC):
    """Its folder is named by a hash of its settings, its data and the version, so that experiments share runs."""

    def __init__(self, plan: Plan, name: str, own: Settings, out: Path, device: torch.device) -> None:
        if not plan.steps:
            raise UserError("The rows of an experiment get equal steps or epochs, never a budget in minutes.")
        self.plan, self.device, self.steps = plan, device, plan.steps
        settings = plan.config.shareable().plain()
        key = digest(version("gvae"), settings, list(settings["guide"]), own, plan.data.fingerprint().model_dump())
        self.run = Run(out / "runs" / f"{name}-{key}")

    @abstractmethod
    def trainer(self) -> Trainer[Any]:
        """At its first step."""

    @abstractmethod
    def position(self) -> Position:
        """How far it has come."""

    @abstractmethod
    def subject(self) -> Subject:
        """The finished model."""

    def steps_left(self) -> int:
        """At most: a run with patience may end sooner."""
        position = self.position()
        return 0 if position.finished else self.steps - position.step

    def fit(self, trainer: Trainer[Any], on_report: Callable[[Report], None]) -> None:
        trainer.fit(self.run, on_report)

    def seconds_a_step(self) -> float:
        """Times a few steps of a model that is then thrown away. A GPU needs some to record its graph first."""
        trainer, times = self.trainer(), []
        for _ in range(3 if self.device.type == "cpu" else 8):
            started = time.perf_counter()
            torch.stack(list(trainer.take_step().values())).cpu()
            times.append(time.perf_counter() - started)
        return min(times)

    def train(self, on_report: Callable[[Report], None]) -> None:
        self.run.folder.mkdir(parents=True, exist_ok=True)
        with self.run.locked():
            trainer = self.trainer()
            trainer.restore(self.run)
            self.fit(trainer, on_report)

    def measured(self, key: Results, measure: Callable[[Subject, Dataset], dict[str, float]]) -> dict[str, float]:
        path = self.run.folder / f"{key['name']}-{digest(key)}.json"
        return json.loads(cached(path, lambda: json.dumps(measure(self.subject(), self.plan.data), indent=2).encode()))


class VaeJob(Job):
    def __init__(self, plan: Plan, out: Path, device: torch.device) -> None:
        super().__init__(plan, f"{run_name(plan.config)}-{plan.config.objective.name}", {}, out, device)

    def trainer(self) -> Trainer[VaeLearner]:
        return Trainer(self.plan, World(self.device), VaeLearner)

    def fit(self, trainer: Trainer[VaeLearner], on_report: Callable[[Report], None]) -> None:
        self.run.write_config(self.plan.config)
        write_record(self.run.folder, self.plan)
        trainer.fit(self.run, on_report, validator_for(self.plan, trainer.learner.network, self.device))

    def position(self) -> Position:
        return read_header(self.run.resume) if self.run.resume.is_file() else Position()

    def subject(self) -> Trained:
        """From the resume file, which names attributes that have no dial."""
        return Trained.open(self.run.resume, self.device)


class BaselineJob(Job):
    def __init__(self, plan: Plan, choice: Choice, out: Path, device: torch.device) -> None:
        name = choose("baseline", choice.name, BASELINES)
        config = validated(BASELINES[name].config_class, choice.settings, "baseline")
        super().__init__(plan, name, config.model_dump(), out, device)
        self.build = partial(BASELINES[name], config, plan)
        if not BASELINES[name].learns:
            self.steps = 0

    def trainer(self) -> Trainer[BaselineLearner]:
        return Trainer(self.plan, World(self.device), lambda _, world: BaselineLearner(self.build(), world.device))

    def position(self) -> Position:
        return stored_position(self.run) or Position()

    def subject(self) -> Baseline:
        (trainer := self.trainer()).restore(self.run)
        return trainer.learner.network.eval().requires_grad_(False)


def job_for(settings: Settings, load: Callable[[DataConfig], Dataset], out: Path, device: torch.device) -> Job:
    plan = make_plan(Layer.of("experiment", {key: each for key, each in settings.items() if key != "baseline"}), load)
    if "baseline" in settings:
        return BaselineJob(plan, validated(Choice, settings["baseline"], "baseline"), out, device)
    return VaeJob(plan, out, device)
