"""The one training loop."""

import math
import signal
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor

from gvae_cli.config.plan import Plan
from gvae_cli.core import Terms, UserError
from gvae_cli.data.batches import Batches, sampler_for
from gvae_cli.model.devices import room_for_data, seed_all, tune
from gvae_cli.storage.checkpoint import below, prefixed
from gvae_cli.storage.header import Position
from gvae_cli.storage.runs import Run
from gvae_cli.training.cuda_graph import GraphedStep, StepFunction, wants_graph
from gvae_cli.training.feed import Feed
from gvae_cli.training.learner import Learner, Tensors
from gvae_cli.training.norms import fresh_statistics
from gvae_cli.training.parallel import World
from gvae_cli.training.schedule import Schedule
from gvae_cli.training.signals import Interrupted, caught_signals

Validate = Callable[[], dict[str, float]]
"""Measures the network as it stands, in evaluation mode. The lowest `val_loss` is the best."""


@dataclass(frozen=True)
class Report:
    """How training is going. Terms are averaged over the steps since the last report."""

    position: Position
    progress: float
    images_per_second: float
    terms: dict[str, float]
    validation: dict[str, float]
    """Empty between validations."""

    def line(self) -> dict[str, float]:
        """For metrics.jsonl."""
        where = {"step": self.position.step, "seconds": round(self.position.seconds, 2)}
        return where | {"images_per_second": round(self.images_per_second)} | self.terms | self.validation


class Trainer[LearnerT: Learner]:
    def __init__(self, plan: Plan, world: World, build: Callable[[Plan, World], LearnerT]) -> None:
        self.plan, self.world, self.config = plan, world, plan.config.train
        config, data, spec, device = plan.config, plan.data, plan.spec, world.device
        sets = self.config.batch_size
        if sets % world.size or sets < 2 * world.size:
            raise UserError(f"--batch-size {sets} must split evenly among {world.size} processes, two or more each.")
        tune(device)
        seed_all(device, config.seed)
        self.learner = learner = build(plan, world)
        self.batches = batches = Batches(data, spec, config.data, device, room_for_data(device))
        self.feed = Feed(
            batches, sampler_for(data, spec, sets, config.seed, config.data.neighbours), world.rank, world.size
        )
        # A cycle through self would keep a GPU's memory after the run.
        self.update: StepFunction = lambda *fetched: learner(batches.training(*fetched))
        if learner.graphable and wants_graph(self.config.replay, world, plan.steps):
            self.update = GraphedStep(self.update, learner)
        self.schedule = Schedule(self.config, plan.steps, Position())
        self.best: Tensors = {}
        """The network at `schedule.best`."""

    def take_step(self) -> Terms:
        schedule = self.schedule
        seed_all(self.world.device, self.plan.config.seed, schedule.step + 1, self.world.rank)
        self.learner.advance(schedule.progress(ahead=0.5), schedule.learning_rate(ahead=0.5))
        terms = self.update(*self.feed(schedule.step))
        schedule.step += 1
        return terms

    def fit(self, run: Run, on_report: Callable[[Report], None], validate: Validate | None = None) -> None:
        """Train until the schedule is over. Losses stay on the device until a report is due."""
        schedule, alone = self.schedule, self.world.size == 1
        self.world.from_writer(lambda: run.rewind(schedule.step))
        if schedule.over:
            return
        self.learner.network.train()
        window: list[Tensor] = []
        started = time.perf_counter() - schedule.seconds
        reported = saved = schedule.seconds
        with caught_signals() as caught:
            while not schedule.over:
                terms = self.take_step()
                window.append(torch.stack(list(terms.values())))
                # Processes must agree on the time and on stopping, so several look only when they report.
                if alone:
                    schedule.seconds = time.perf_counter() - started
                if schedule.step % self.config.log_every and not schedule.validates and not (caught and alone):
                    continue

                means = self.finite_means(list(terms), self.world.average(torch.stack(window)), run)
                state = torch.tensor([time.perf_counter() - started, len(caught)])
                schedule.seconds, stopping = self.world.average(state).tolist()
                speed = len(window) * self.config.batch_size * self.plan.spec.set_size / (schedule.seconds - reported)
                measured = self.run_validation(validate) if validate and schedule.validates else {}
                if self.world.writes:
                    report = Report(schedule.position(False), min(schedule.progress(), 1), speed, means, measured)
                    run.record(report.line())
                    on_report(report)
                window, reported = [], schedule.seconds
                if not schedule.over and (stopping or schedule.seconds - saved >= self.config.save_seconds):
                    self.save(run)
                    saved = schedule.seconds
                    if stopping:
                        raise Interrupted(run, schedule.step, caught[0] if caught else signal.SIGTERM)
            self.finish()
            self.save(run)
            if caught and alone:
                raise Interrupted(run, schedule.step, caught[0])

    def run_validation(self, validate: Validate) -> dict[str, float]:
        """Measure the network. Remember it if it is the best, and go back to the best once patience runs out."""
        network, count = self.learner.network, 0 if self.schedule.over else self.config.norm_batches
        size = self.config.batch_size // self.world.size
        batches = self.batches.once(self.plan.data, "train", count * size * self.plan.spec.set_size, size)
        with fresh_statistics(network, self.learner.rehearse, batches) if count else nullcontext():
            network.eval()
            measured = self.world.from_writer(validate)
            if improved := math.isfinite(loss := measured["val_loss"]) and self.schedule.improved(loss):
                self.best = {name: value.clone() for name, value in network.state_dict().items()}
        network.train()
        if not improved and self.schedule.starts_cooling():
            network.load_state_dict(self.best)
        return {name: value for name, value in measured.items() if math.isfinite(value)}

    def finish(self) -> None:
        network = self.learner.network.eval()
        if self.best:
            network.load_state_dict(self.best)
            self.best = {}
        seed_all(self.world.device, self.plan.config.seed, self.schedule.step + 1)
        self.world.from_writer(lambda: self.learner.finish(self.schedule.step))

    def finite_means(self, names: list[str], window: Tensor, run: Run) -> dict[str, float]:
        """Average [steps, terms] over the steps, or stop at the first value that is not finite."""
        if len(bad := (~window.isfinite()).nonzero()):
            row, column = bad[0].tolist()
            raise diverged(f"The loss term '{names[column]}'", self.schedule.step - len(window) + row + 1, run)
        return dict(zip(names, window.mean(0).tolist(), strict=True))

    def save(self, run: Run) -> None:
        def write() -> None:
            for name, value in self.learner.network.state_dict().items():
                if not value.isfinite().all():
                    raise diverged(f"The weight '{name}'", self.schedule.step, run)
            tensors = self.learner.state() | prefixed("best/", self.best)
            self.learner.write(run, self.schedule.position(finished=self.schedule.over), tensors)

        self.world.from_writer(write)

    def restore(self, run: Run) -> None:
        """Go on from where the run was last saved, if it ever was."""
        if stored := self.world.from_writer(lambda: self.learner.read(run)):
            position, tensors = stored
            self.learner.restore(tensors)
            self.schedule = Schedule(self.config, self.plan.steps, position)
            self.best = {name: value.clone() for name, value in below("best/", tensors).items()}


def diverged(what: str, step: int, run: Run) -> UserError:
    return UserError(
        f"{what} is not finite at step {step:,}. The last good checkpoint is in {run.folder}. "
        "Start again with a lower --lr, or a lower weight on that term."
    )
