"""The training loop."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from safetensors.torch import load_file
from torch import Tensor

from gvae_cli.core import Posterior, Terms, UserError
from gvae_cli.data.batches import Batches, sampler_for
from gvae_cli.engine import checkpoint
from gvae_cli.engine.devices import room_for_data, seed_all, tune
from gvae_cli.engine.feed import Feed
from gvae_cli.engine.model import Model
from gvae_cli.engine.parallel import World
from gvae_cli.engine.plan import Plan
from gvae_cli.engine.replay import Replay, StepFunction, wants_graph
from gvae_cli.engine.runs import Run
from gvae_cli.engine.update import Updater

FINISHING_IMAGES = 40_000


@dataclass(frozen=True)
class Report:
    """How training is going, averaged over the steps since the last report."""

    step: int
    progress: float
    seconds: float
    images_per_second: float
    terms: dict[str, float]

    def line(self) -> dict[str, float]:
        """For metrics.jsonl."""
        return {
            "step": self.step,
            "seconds": round(self.seconds, 2),
            "images_per_second": round(self.images_per_second),
        } | self.terms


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
    def __init__(self, plan: Plan, world: World) -> None:
        self.plan, self.world, self.config = plan, world, plan.config.train
        config, data, spec, device = plan.config, plan.data, plan.spec, world.device
        sets = self.config.batch_size
        if sets % world.size or sets < 2 * world.size:
            raise UserError(f"--batch-size {sets} must split evenly among {world.size} processes, two or more each.")
        tune(device)
        seed_all(device, config.seed)
        self.model = Model(config, spec)
        examples = data.examples(data.pick("train", 500))
        for part in self.model.parts:
            part.start_from(examples)
        self.updater = Updater(self.model, world)

        self.batches = Batches(data, spec, config.data, device, room_for_data(device))
        self.feed = Feed(
            self.batches, sampler_for(data, spec, sets, config.seed, config.data.neighbours), world.rank, world.size
        )
        self.images_per_step = sets * spec.set_size
        self.steps = plan.steps
        updater, batches = self.updater, self.batches  # A cycle through self would keep a GPU's memory after the run.
        self.update: StepFunction = lambda *fetched: updater(batches.training(*fetched))
        if wants_graph(self.config.replay, world, self.steps):
            self.update = Replay(self.update)
        self.fingerprint = data.fingerprint()
        self.step, self.seconds = 0, 0.0

    def spent(self, ahead: float = 0) -> float:
        """The share of the budget that is gone."""
        return (self.step + ahead) / self.steps if self.steps else self.seconds / (60 * (self.config.minutes or 1))

    def take_step(self) -> Terms:
        seed_all(self.world.device, self.plan.config.seed, self.step + 1, self.world.rank)
        self.updater.advance(self.spent(ahead=0.5))
        terms = self.update(*self.feed(self.step))
        self.step += 1
        return terms

    def fit(self, run: Run, on_report: Callable[[Report], None]) -> None:
        """Train to the end of the budget. Losses stay on the device until a report is due."""
        if self.spent() >= 1:
            return
        self.model.train()
        window: list[Tensor] = []
        started = time.perf_counter() - self.seconds
        reported = saved = self.seconds
        alone = self.world.size == 1
        with caught_signals() as caught:
            while self.spent() < 1:
                terms = self.take_step()
                window.append(torch.stack(list(terms.values())))
                # Processes must agree on the time and on stopping, so several look only when they report.
                if alone:
                    self.seconds = time.perf_counter() - started
                if self.step % self.config.log_every and self.spent() < 1 and not (caught and alone):
                    continue

                means = self.finite_means(list(terms), self.world.average(torch.stack(window)), run)
                state = torch.tensor([time.perf_counter() - started, len(caught)])
                self.seconds, stopping = self.world.average(state).tolist()
                speed = len(window) * self.images_per_step / (self.seconds - reported)
                report = Report(self.step, min(self.spent(), 1), self.seconds, speed, means)
                if self.world.writes:
                    run.record(report.line())
                    on_report(report)
                window, reported = [], self.seconds
                if self.spent() < 1 and (stopping or self.seconds - saved >= self.config.save_seconds):
                    self.save(run)
                    saved = self.seconds
                    if stopping:
                        raise Interrupted(run, self.step, caught[0] if caught else signal.SIGTERM)
            self.world.from_writer(self.finish)
            self.save(run)
            if caught and alone:
                raise Interrupted(run, self.step, caught[0])

    def finish(self) -> None:
        """Let the guides do any fitting that waits for the trained encoder."""
        data, device = self.plan.data, self.world.device

        @torch.no_grad()
        def encode() -> Posterior:
            chunks = data.chunks(data.pick("train", min(FINISHING_IMAGES, 2**27 // self.plan.spec.values)))
            parts = [self.model.backbone.encode(x[:, None].to(device)) for x in chunks]
            return Posterior(torch.cat([each.mean for each in parts]), torch.cat([each.logvar for each in parts]))

        self.model.eval()
        seed_all(device, self.plan.config.seed, self.step + 1)
        for guide in self.model.guides:
            guide.finish(encode, self.step)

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

    def restore(self, run: Run) -> None:
        """Go on from where the run was last saved, if it ever was."""
        if self.world.from_writer(run.resume.is_file):
            header, tensors = self.world.from_writer(
                lambda: (checkpoint.read_header(run.resume), load_file(run.resume))
            )
            self.updater.restore(tensors)
            self.step, self.seconds = header.step, header.seconds

    def save(self, run: Run) -> None:
        self.world.from_writer(lambda: self.write(run))

    def write(self, run: Run) -> None:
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
            classes=self.plan.data.classes_in("train"),
            step=self.step,
            seconds=self.seconds,
            finished=self.spent() >= 1,
            fingerprint=self.fingerprint,
        )
        checkpoint.write(
            run.checkpoint,
            header.model_copy(update={"kind": "checkpoint", "config": config.shareable()}),
            weights,
        )
        # Last, so that a run is never marked finished ahead of its checkpoint.
        checkpoint.write(run.resume, header, self.updater.state())
