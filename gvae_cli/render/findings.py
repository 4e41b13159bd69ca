"""An evaluation's results as tables and plain sentences, for the terminal and the report alike."""

import math
from collections.abc import Iterator
from itertools import groupby

from gvae_cli.config.plan import PATIENCE
from gvae_cli.core import Results
from gvae_cli.core.results import ResultTable

SPLITS = {"training": "Training", "validation": "Validation"}
METRICS = {
    "images": ("Examples", ","),
    "neg_elbo": ("-ELBO, in nats", ".2f"),
    "kl": ("  of which KL", ".2f"),
    "squared_error": ("Squared error", ".3g"),
    "active_latents": ("Active latents", "d"),
}
READINGS = {"accuracy": ("accuracy", ".1%"), "balanced_accuracy": ("balanced", ".1%"), "r2": ("R²", ".3f")}
READINGS |= {"predicted": ("predict is right", ".1%"), "expected": ("predict expects", ".1%")}


def held_out_table(metrics: Results, checked: bool = True) -> ResultTable:
    """A column for each split that was measured, and one for the baseline on the held-out images."""
    columns = {title: metrics[key] for key, title in SPLITS.items() if key in metrics}
    columns |= {"Held out" if checked else "Scored": metrics, "Baseline": metrics["baseline"]}

    def row(label: str, key: str, form: str, sources: list[Results]) -> tuple[str, ...]:
        return label, *(format(each[key], form) if key in each else "" for each in sources)

    rows = [row(label, key, form, list(columns.values())) for key, (label, form) in METRICS.items()]
    for name in dict.fromkeys(name for each in columns.values() for name in each["dials"]):
        scores = [each["dials"].get(name, {}) for each in columns.values()]
        rows += [row(f"{name}: {label}", key, form, scores) for key, (label, form) in READINGS.items()]
    guesses = ", and the commonest class or mean value" if metrics["dials"] else ""
    title = f"Metrics (the baseline is the mean example{guesses})"
    return ResultTable(title, ("", *columns), [each for each in rows if any(each[1:])])


def remarks(metrics: Results) -> Iterator[str]:
    """What a user should know of how a run ended."""
    if origin := metrics.get("cooled_from"):
        yield f"The validation loss stopped improving, so the run went back to step {origin:,}, cooled down and ended."
    if kept := metrics.get("kept_step"):
        which = "the cooled one" if origin and kept > origin else f"from step {kept:,}"
        yield f"It kept the model with the lowest validation loss, {which}."
    yield from warnings_of(metrics)


def warnings_of(metrics: Results) -> Iterator[str]:
    if overfit := metrics.get("overfitted"):
        yield (
            f"The run overfitted: its validation loss was lowest at step {overfit['step']:,} "
            f"({overfit['lowest']:,.2f}), and ended at {overfit['last']:,.2f}. "
            f"Add --opt train.patience={PATIENCE} to stop in time and keep the best model."
        )
    baseline = metrics["baseline"]
    if metrics.get("squared_error", 0) > baseline.get("squared_error", math.inf):
        yield "Held-out reconstructions are worse than the mean example."


def tables(result: Results) -> Iterator[ResultTable]:
    if "held_out" in result:
        yield held_out_table(result["held_out"], result["checked"])
    if (found := result.get("disentanglement")) and found["scores"]:
        title = f"Disentanglement of {', '.join(found['factors'])} ({found['images']:,} images)"
        yield ResultTable(
            title, ("", ""), [(each["variant"], f"{each['value']:.3f}") for each in found["scores"].values()]
        )
    if probes := result.get("probes"):
        rows = [(part, f"{each['linear']:.2%}", f"{each['nonlinear']:.2%}") for part, each in probes["errors"].items()]
        title = f"Probes' error rates on {probes['attribute']} (fitted on {probes['train_images']:,} other examples)"
        yield ResultTable(title, ("Latents", "Logistic regression", "MLP"), rows)
    if result["skipped"]:
        alike = groupby(result["skipped"], result["skipped"].get)
        yield ResultTable("Not measured", ("", ""), [(", ".join(names), why) for why, names in alike])
