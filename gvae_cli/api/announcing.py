"""What a run says as it starts, and of each validation."""

from collections.abc import Iterator

from gvae_cli.config.plan import CHECKED, Plan
from gvae_cli.core import Attribute
from gvae_cli.core.errors import some
from gvae_cli.data.dataset import Dataset
from gvae_cli.storage.runs import Run
from gvae_cli.training.loop import Trainer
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


def opening(trainer: Trainer[VaeLearner], run: Run, validates: bool, default_data: bool = False) -> Iterator[str]:
    config, data, spec = trainer.plan.config, trainer.plan.data, trainer.plan.spec
    name = f"{data.name} (the default; choose yours with --data)" if default_data else data.name
    shape = (
        "x".join(map(str, spec.shape))
        if spec.is_image
        else f"of {len(data.preprocess.features) or spec.values:,} features"
    )
    network, step, steps = trainer.learner.network, trainer.schedule.step, trainer.plan.steps
    held, validation = (len(data.splits[split]) for split in (data.held_out, "validation"))
    aside = f"{held:,} held out" if data.checked else f"{held:,} to score"
    counts = f"{spec.size:,} to train on, {validation:,} to validate on and {aside}"
    if data.held_out == "validation":
        counts = f"{spec.size:,} to train on and {aside} for validation"
    yield f"Data: {name}, {counts}, each {shape}"
    if features := data.preprocess.features:
        yield f"  features: {some(each.name + ' (words)' * bool(each.classes) for each in features)}"
    if any(dial.attribute for dial in network.dials()):
        for attribute in spec.attributes:
            yield f"  {attribute_line(attribute, spec.size)}"
            if validates and spec.set_size == 1 and (missing := unvalidated(attribute, data)):
                yield f"    Validation has no example of {some(missing, 5)}, so its reading says nothing of that."
    yield f"Preset: {config.preset}, {trainer.plan.origins.get('preset', 'as stored')}"
    if line := augmentation_line(trainer.plan):
        yield line
    first, last = config.train.regularisation
    kl_weight = "" if first == last == 1 else f", KL weight {first:g}" + f" to {last:g}" * (first != last)
    guides = " + ".join(config.guide) or "none"
    yield (
        f"Model: {config.backbone.name}, guide {guides}, objective {config.objective.name}, "
        f"{config.latent_dim} latents{kl_weight}"
    )
    budget = f"{steps:,} steps" if steps else f"{config.train.minutes:g} minutes"
    budget = f"up to {budget}" if validates and config.train.patience else budget
    precision = str(network.autocast or "float32").removeprefix("torch.")
    processes = f" x {trainer.world.size} processes" if trainer.world.size > 1 else ""
    resumed = f", resumed at step {step:,}" if step else f", from {config.parent}" if config.parent else ""
    yield f"Run: {run.folder}, {budget} on {trainer.world.device}{processes} in {precision}{resumed}"
    if not validates and (config.data.validation_share or config.train.patience):
        yield "There are too few examples to validate on, so the run cannot end early or see overfitting."
