"""The training loop."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gvae_cli.core import Terms, UserError
from gvae_cli.data.batches import Batches, ClassSets, Shuffled, class_groups
from gvae_cli.engine import checkpoint
from gvae_cli.engine.devices import keep_freed_memory, room_for_data, seed_all
from gvae_cli.engine.model import Model
from gvae_cli.engine.plan import Plan
from gvae_cli.engine.runs import Run
from gvae_cli.engine.update import Updater


@dataclass(frozen=True)
class Report:
    """How training is going, averaged over the steps since the last report."""

    step: int
    progress: float
    seconds: float
    images_per_second: float
    terms: dict[str, float]


class Interrupted(Exception):
    """A signal stopped the run, after it was saved."""

    def __init__(self, run: Run, step: int, number: int) -> None:
        super().__init__(f"Stopped at step {step:,}. Continue with: gvae train --resume --out {run.folder}")
        self.signal = number


@contextmanager
def caught_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM, so that the loop can stop between steps."""
    caught: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class Trainer:
    def __init__(self, plan: Plan, device: torch.device) -> None:
        self.plan, self.device, self.config = plan, device, plan.config.train
        config, data, spec = plan.config, plan.data, plan.spec
        keep_freed_memory()
        seed_all(device, config.seed)
        self.model = Model(config, spec)
        examples = data.examples(data.pick("train", 500))
        for part in self.model.parts:
            part.start_from(examples)
        self.updater = Updater(self.model, device)
        self.batches = Batches(data, spec, config.data.augment, device, room_for_data(device))

        sets, members = self.config.batch_size, self.model.set_size
        self.sampler: Callable[[int], np.ndarray] = Shuffled(data.splits["train"], sets, config.seed)
        if members > 1:
            self.sampler = ClassSets(class_groups(data, spec, "train", members), sets, members, config.seed)
        self.images_per_step = sets * members
        self.steps = self.config.steps or math.ceil((self.config.epochs or 0) * spec.size / self.images_per_step)
        self.fingerprint = data.fingerprint()
        self.step, self.seconds = 0, 0.0

    def spent(self, ahead: float = 0) -> float:
        """The share of the budget that is gone."""
        return (self.step + ahead) / self.steps if self.steps else self.seconds / (60 * (self.config.minutes or 1))

    def take_step(self) -> Terms:
        seed_all(self.device, self.plan.config.seed, self.step + 1)
        self.updater.advance(self.spent(ahead=0.5))
        terms = self.updater(self.batches.training(torch.from_numpy(self.sampler(self.step))))
        self.step += 1
        return terms

    def fit(self, run: Run, on_report: Callable[[Report], None]) -> None:
        """Train to the end of the budget. Losses stay on the device until a report is due."""
        self.model.train()
        window: list[Tensor] = []
        started = time.perf_counter() - self.seconds
        reported = saved = self.seconds
        with caught_signals() as caught:
            while self.spent() < 1:
                terms = self.take_step()
                window.append(torch.stack(list(terms.values())))
                self.seconds = time.perf_counter() - started
                stopping = bool(caught) or self.spent() >= 1
                if not stopping and self.step % self.config.log_every:
                    continue

                means = self.finite_means(list(terms), torch.stack(window).cpu(), run)
                speed = len(window) * self.images_per_step / (self.seconds - reported)
                run.record(
                    {"step": self.step, "seconds": round(self.seconds, 2), "images_per_second": round(speed)} | means
                )
                on_report(Report(self.step, min(self.spent(), 1), self.seconds, speed, means))
                window, reported = [], self.seconds
                if self.spent() < 1 and (stopping or self.seconds - saved >= self.config.save_seconds):
                    self.save(run)
                    saved = self.seconds
                    if stopping:
                        raise Interrupted(run, self.step, caught[0])
            self.save(run)

    def finite_means(self, names: list[str], window: Tensor, run: Run) -> dict[str, float]:
        """Average [steps, terms] over the steps, or stop at the first value that is not finite."""
        if len(bad := (~window.isfinite()).nonzero()):
            row, column = bad[0].tolist()
            raise self.diverged(f"The loss term '{names[column]}'", self.step - len(window) + row + 1, run)
        return dict(zip(names, window.mean(0).tolist(), strict=True))

    def diverged(self, what: str, step: int, run: Run) -> UserError:
        return UserError(
            f"{what} is not finite at step {step:,}. The last good checkpoint is {run.checkpoint}. "
            "Start again with a lower --lr, or a lower weight on that term."
        )

    def save(self, run: Run) -> None:
        weights = self.model.state_dict()
        for name, value in weights.items():
            if not value.isfinite().all():
                raise self.diverged(f"The weight '{name}'", self.step, run)
        config, dials = self.plan.config, self.model.dials()
        header = checkpoint.Header(
            kind="resume",
            config=config,
            data=self.plan.spec,
            preprocess=self.plan.data.preprocess,
            dials=tuple(dials),
            names=checkpoint.slot_names(dials, config.latent_dim),
            step=self.step,
            seconds=self.seconds,
            finished=self.spent() >= 1,
            fingerprint=self.fingerprint,
        )
        checkpoint.write(run.resume, header, self.updater.state())
        checkpoint.write(
            run.checkpoint,
            header.model_copy(update={"kind": "checkpoint", "config": config.shareable()}),
            weights,
        )
