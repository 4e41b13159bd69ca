"""Shows a run as it trains."""

from collections.abc import Callable
from datetime import timedelta

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from gvae_cli.api.ending import Ending
from gvae_cli.api.training import Watcher
from gvae_cli.commands.console import err, note
from gvae_cli.config.plan import CHECKED, Plan
from gvae_cli.core import Attribute
from gvae_cli.core.errors import some
from gvae_cli.data.dataset import Dataset
from gvae_cli.storage.runs import Run
from gvae_cli.text import inert
from gvae_cli.training.loop import Report, Trainer
from gvae_cli.training.vae_learner import VaeLearner


def attribute_line(attribute: Attribute, size: int) -> str:
    detail = f"mean {attribute.mean:.4g}, standard deviation {attribute.std:.4g}"
    if attribute.classes:
        detail = some(
            (f"{name} {count:,}" for name, count in zip(attribute.classes, attribute.counts, strict=True)), 10
        )
    missing = f"; {size - attribute.labelled:,} unlabelled" if attribute.labelled < size else ""
    return f"{attribute.name}: {attribute.kind} ({detail}){missing}"


def unvalidated(attribute: Attribute, data: Dataset) -> list[str]:
    """The attribute's classes that the validation split lacks."""
    labels = data.labels(attribute)
    present = set() if labels is None else set(labels[data.splits["validation"]].tolist())
    return [name for index, name in enumerate(attribute.classes) if index not in present]


def augmentation_line(plan: Plan) -> str:
    """What is in use, by its settings' names, and what the check turned down."""
    used = [name if value is True else f"{name} {value:g}" for name, value in plan.config.data.augment if value]
    origins = {
        name: plan.origins.get(f"data.augment.{name}", "") for name, value in plan.config.data.augment if not value
    }
    refused = [f"Not {name}: {why.partition(': ')[2]}." for name, why in origins.items() if why.startswith(CHECKED)]
    if not (used or refused):
        return ""
    choice = (
        ["Choose with --opt data.augment.NAME=VALUE."] if refused or plan.config.data.augment.symmetries > 1 else []
    )
    return " ".join([f"Augmentation: {', '.join(used) or 'none'}.", *refused, *choice])


def validation_line(measured: dict[str, float]) -> str:
    words = []
    for key, value in measured.items():
        metric, _, dial = key.partition("/")
        if key in ("val_loss", "val_squared_error"):
            words.append(f"{key.removeprefix('val_').replace('_', ' ')} {value:.4g}")
        elif metric in ("val_accuracy", "val_r2"):
            words.append(f"{dial} R² {value:.3f}" if metric == "val_r2" else f"{dial} {value:.1%}")
        elif metric == "val_balanced_accuracy" and abs(value - measured[f"val_accuracy/{dial}"]) > 0.03:
            words[-1] += f" ({value:.1%} balanced)"
    return "  ".join(words)


class Progress(Watcher):
    """A live bar on a terminal; anywhere else, a plain line for each tenth of the run."""

    def __init__(self, say: Callable[[str], None], default_data: bool = False) -> None:
        self.say, self.default_data = say, default_data
        self.live = Live(console=err, auto_refresh=False)
        self.tenths = 0
        self.validation = ""
        self.cooling = False
        self.ending: Ending | None = None

    def started(self, trainer: Trainer[VaeLearner], run: Run, validates: bool) -> None:
        config, data, spec = trainer.plan.config, trainer.plan.data, trainer.plan.spec
        name = f"{data.name} (the default; choose yours with --data)" if self.default_data else data.name
        shape = "x".join(map(str, spec.shape))
        network, step, steps = trainer.learner.network, trainer.schedule.step, trainer.plan.steps
        held, validation = (len(data.splits[split]) for split in (data.held_out, "validation"))
        counts = f"{spec.size:,} to train on, {validation:,} to validate on and {held:,} held out"
        if data.held_out == "validation":
            counts = f"{spec.size:,} to train on and {held:,} held out for validation"
        self.say(f"Data: {name}, {counts}, each {shape}")
        if any(dial.attribute for dial in network.dials()):
            for attribute in spec.attributes:
                self.say(f"  {attribute_line(attribute, spec.size)}")
                if validates and spec.set_size == 1 and (missing := unvalidated(attribute, data)):
                    self.say(
                        f"    Validation has no example of {some(missing, 5)}, so its reading says nothing of that."
                    )
        self.say(f"Preset: {config.preset}, {trainer.plan.origins.get('preset', 'as stored')}")
        if line := augmentation_line(trainer.plan):
            self.say(line)
        first, last = config.train.regularisation
        kl_weight = "" if first == last == 1 else f", KL weight {first:g}" + f" to {last:g}" * (first != last)
        guides = " + ".join(config.guide) or "none"
        self.say(
            f"Model: {config.backbone.name}, guide {guides}, objective {config.objective.name}, "
            f"{config.latent_dim} latents{kl_weight}"
        )
        budget = f"{steps:,} steps" if steps else f"{config.train.minutes:g} minutes"
        budget = f"up to {budget}" if validates and config.train.patience else budget
        precision = str(network.autocast or "float32").removeprefix("torch.")
        processes = f" x {trainer.world.size} processes" if trainer.world.size > 1 else ""
        resumed = f", resumed at step {step:,}" if step else ""
        self.say(f"Run: {run.folder}, {budget} on {trainer.world.device}{processes} in {precision}{resumed}")
        if not validates and (config.data.validation_share or config.train.patience):
            self.say("There are too few examples to validate on, so the run cannot end early or see overfitting.")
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
        speed = f"{report.images_per_second:,.0f} images/s"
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

    def finished(self, ending: Ending) -> None:
        self.ending = ending

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self.live.is_started:
            self.live.stop()
