"""How a run shows itself from Python."""

import sys
from typing import Self

from tqdm import tqdm

from gvae_cli.api.announcing import opening, validation_line
from gvae_cli.api.ending import Ending
from gvae_cli.core.errors import aloud
from gvae_cli.data.progress import is_watched, progress_bar
from gvae_cli.render.audit_text import verdicts
from gvae_cli.render.findings import warnings_of
from gvae_cli.storage.runs import Run
from gvae_cli.text import inert
from gvae_cli.training.loop import Report, Trainer
from gvae_cli.training.vae_learner import VaeLearner


class Watcher:
    """Told how a run is going. This one speaks only of what went wrong."""

    def started(self, trainer: Trainer[VaeLearner], run: Run, validates: bool) -> None:
        pass

    def reported(self, report: Report) -> None:
        pass

    def finished(self, ending: Ending) -> None:
        for warning in warnings_of(ending.metrics):
            aloud(warning)
        for verdict in verdicts(ending.metrics["audit"]):
            if verdict.grade != "works":
                aloud(f"Dial '{verdict.dial}': {verdict.grade}. {verdict.explained}")


class ProgressLine(Watcher):
    """In a notebook or at a prompt: how the data was understood, and a bar with the latest validation."""

    bar: tqdm | None = None

    def started(self, trainer: Trainer[VaeLearner], run: Run, validates: bool) -> None:
        if is_watched():
            print(inert("\n".join(opening(trainer, run, validates))), file=sys.stderr)
            form = "Training {percentage:3.0f}%|{bar:20}| {elapsed}<{remaining}{postfix}"
            self.bar = progress_bar(100, "%", leave=True, bar_format=form, miniters=0)

    def reported(self, report: Report) -> None:
        if self.bar is not None:
            if report.validation:
                self.bar.set_postfix_str(inert(f"validation: {validation_line(report.validation)}"), refresh=False)
            self.bar.update(int(100 * report.progress) - self.bar.n)
            if report.progress >= 1:
                self.bar.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.close()
