"""Shows a run as it trains."""

from collections.abc import Callable
from datetime import timedelta

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from gvae_cli.api.announcing import opening, validation_line
from gvae_cli.api.ending import Ending
from gvae_cli.api.watching import Watcher
from gvae_cli.commands.console import err, note
from gvae_cli.storage.runs import Run
from gvae_cli.text import inert
from gvae_cli.training.loop import Report, Trainer
from gvae_cli.training.vae_learner import VaeLearner


class Progress(Watcher):
    """A live bar on a terminal; anywhere else, a plain line for each tenth of the run."""

    def __init__(self, say: Callable[[str], None], default_data: bool = False) -> None:
        self.say, self.default_data = say, default_data
        self.live = Live(console=err, auto_refresh=False)
        self.tenths, self.noun = 0, "image"
        self.validation = ""
        self.cooling = False
        self.ending: Ending | None = None

    def started(self, trainer: Trainer[VaeLearner], run: Run, validates: bool) -> None:
        for line in opening(trainer, run, validates, self.default_data):
            self.say(line)
        self.noun = trainer.plan.data.preprocess.noun
        self.show()

    def show(self) -> None:
        if err.is_terminal:
            self.live.start()

    def reported(self, report: Report) -> None:
        at, progress = report.position, report.progress
        left = at.seconds * (1 - progress) / progress
        if at.cooling:
            left = at.seconds / at.step * (at.cooling.step + at.cooling.steps - at.step)
        if at.cooling and not self.cooling:
            self.cooling = True
            note(f"The validation loss has not improved since step {at.cooling.origin:,}. Cooling down from there.")
        if report.validation:
            where = f"step {at.step:,}, on {report.validation['val_images']:,}"
            self.validation = f"validation at {where}: {validation_line(report.validation)}"
        speed = f"{report.images_per_second:,.0f} {self.noun}s/s"
        status = f"{progress:4.0%}  step {at.step:,}  {speed}  {timedelta(seconds=round(left))} left"
        terms = "  ".join(f"{name} {value:.4g}" for name, value in report.terms.items())
        if self.live.is_started:
            lines = (Text(), Text(status), Text(inert(terms), style="dim"), Text(inert(self.validation)))
            self.live.update(Group(ProgressBar(1, progress, width=60), *lines), refresh=True)
        elif (tenths := int(10 * progress) + 1) > self.tenths:
            self.tenths = tenths
            note(f"{status}  {terms}")
            if self.validation:
                note(f"      {self.validation}")
        if progress >= 1:
            note("Finishing the model, and measuring it.")

    def finished(self, ending: Ending) -> None:
        self.ending = ending

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self.live.is_started:
            self.live.stop()
