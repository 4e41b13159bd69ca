"""Trains a baseline, with the engine's batches and its exact resuming."""

import time
from collections.abc import Callable

import torch

from gvae_cli.core import Terms, UserError
from gvae_cli.data.batches import Batches, sampler_for
from gvae_cli.data.files import atomic
from gvae_cli.engine.devices import room_for_data, seed_all, tune
from gvae_cli.engine.feed import Feed
from gvae_cli.engine.loop import Interrupted, Report, caught_signals
from gvae_cli.engine.plan import Plan
from gvae_cli.engine.runs import Run
from gvae_cli.reproduce.baselines.base import Baseline

STATE = "baseline.pt"


class BaselineTrainer:
    def __init__(self, build: Callable[[], Baseline], plan: Plan, device: torch.device) -> None:
        self.plan, self.device = plan, device
        config, data, spec = plan.config, plan.data, plan.spec
        tune(device)
        seed_all(device, config.seed)
        self.model = build().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.batches = Batches(data, spec, config.data, device, room_for_data(device))
        sampler = sampler_for(data, spec, config.train.batch_size, config.seed, config.data.neighbours)
        self.feed = Feed(self.batches, sampler, rank=0, processes=1)
        self.steps, self.step, self.seconds = plan.steps, 0, 0.0

    def take_step(self) -> Terms:
        seed_all(self.device, self.plan.config.seed, self.step + 1)
        terms = self.model.update(self.batches.training(*self.feed(self.step)), (self.step + 0.5) / self.steps)
        self.step += 1
        return terms

    def fit(self, run: Run, on_report: Callable[[Report], None]) -> None:
        config, started, saved = self.plan.config.train, time.perf_counter() - self.seconds, self.seconds
        with caught_signals() as caught:
            while self.step < self.steps:
                terms = self.take_step()
                if self.step % config.log_every and self.step < self.steps and not caught:
                    continue
                if not all(value.isfinite() for value in terms.values()):
                    raise UserError(f"The baseline in {run.folder} has diverged by step {self.step:,}.")
                self.seconds = time.perf_counter() - started
                speed = self.step * config.batch_size * self.plan.spec.set_size / self.seconds
                values = {name: float(value) for name, value in terms.items()}
                on_report(report := Report(self.step, self.step / self.steps, self.seconds, speed, values))
                run.record(report.line())
                if caught or self.step == self.steps or self.seconds - saved >= config.save_seconds:
                    self.save(run)
                    saved = self.seconds
                if caught:
                    raise Interrupted(run, self.step, caught[0])

    def save(self, run: Run) -> None:
        states = [each.state_dict() for each in (self.model, *self.model.optimisers)]
        with atomic(run.folder / STATE) as temporary:
            torch.save((self.step, self.seconds, states), temporary)

    def restore(self, run: Run) -> None:
        if (path := run.folder / STATE).is_file():
            self.step, self.seconds, states = torch.load(path, "cpu", weights_only=True)
            for each, state in zip((self.model, *self.model.optimisers), states, strict=True):
                each.load_state_dict(state)
