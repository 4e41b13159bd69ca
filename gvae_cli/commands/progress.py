"""Shows a run as it trains."""

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from gvae_cli.api.training import Watcher
from gvae_cli.commands.console import err, note
from gvae_cli.core import Attribute, Settings
from gvae_cli.core.errors import some
from gvae_cli.engine.loop import Report, Trainer
from gvae_cli.engine.runs import Run


def attribute_line(attribute: Attribute, size: int) -> str:
    detail = f"mean {attribute.mean:.4g}, deviation {attribute.std:.4g}"
    if attribute.classes:
        detail = some(
            (f"{name} {count:,}" for name, count in zip(attribute.classes, attribute.counts, strict=True)), 10
        )
    missing = f"; {size - attribute.labelled:,} unlabelled" if attribute.labelled < size else ""
    return f"{attribute.name}: {attribute.kind} ({detail}){missing}"


class Progress(Watcher):
    """A live bar on a terminal; anywhere else, a plain line for each tenth of the run."""

    def __init__(self, say: Callable[[str], None], default_data: bool = False) -> None:
        self.say, self.default_data = say, default_data
        self.live = Live(console=err, auto_refresh=False)
        self.tenths = 0
        self.figures: Settings = {}
        self.picture = Path()

    def started(self, trainer: Trainer, run: Run) -> None:
        config, data, spec = trainer.plan.config, trainer.plan.data, trainer.plan.spec
        name = f"{data.name} (the default; choose yours with --data)" if self.default_data else data.name
        shape = "x".join(map(str, spec.shape))
        self.say(f"Data: {name}, {spec.size:,} to train on and {len(data.splits['test']):,} held out, each {shape}")
        if any(dial.attribute for dial in trainer.model.dials()):
            for attribute in spec.attributes:
                self.say(f"  {attribute_line(attribute, spec.size)}")
        guides = " + ".join(config.guide) or "none"
        self.say(
            f"Model: {config.backbone.name}, guide {guides}, objective {config.objective.name}, "
            f"{config.latent_dim} latents"
        )
        budget = f"{trainer.steps:,} steps" if trainer.steps else f"{config.train.minutes:g} minutes"
        precision = str(trainer.model.autocast or "float32").removeprefix("torch.")
        processes = f" x {trainer.world.size} processes" if trainer.world.size > 1 else ""
        resumed = f", resumed at step {trainer.step:,}" if trainer.step else ""
        self.say(f"Run: {run.folder}, {budget} on {trainer.world.device}{processes} in {precision}{resumed}")
        self.show()

    def show(self) -> None:
        if err.is_terminal:
            self.live.start()

    def reported(self, report: Report) -> None:
        left = timedelta(seconds=round(report.seconds * (1 - report.progress) / report.progress))
        status = f"{report.progress:4.0%}  step {report.step:,}  {report.images_per_second:,.0f} images/s  {left} left"
        terms = "  ".join(f"{name} {value:.4g}" for name, value in report.terms.items())
        if self.live.is_started:
            bar = ProgressBar(1, report.progress, width=60)
            self.live.update(Group(bar, Text(), Text(status), Text(terms, style="dim")), refresh=True)
        elif (tenths := int(10 * report.progress) + 1) > self.tenths:
            self.tenths = tenths
            note(f"{status}  {terms}")

    def finished(self, figures: Settings, picture: Path) -> None:
        self.figures, self.picture = figures, picture

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self.live.is_started:
            self.live.stop()
