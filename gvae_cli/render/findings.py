"""An evaluation's results as tables and plain sentences, for the terminal and the report alike."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gvae_cli.config.plan import PATIENCE
from gvae_cli.core import Results

CLEAN, LEAKY = 0.1, 0.3
"""Leakage as a share of the way from chance to perfect: below the first is little, above the second is much."""


@dataclass(frozen=True)
class ResultTable:
    title: str
    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


def agreement(scores: Results) -> str:
    if "accuracy" in scores:
        balanced = f"{scores['balanced_accuracy']:.1%} balanced" if "balanced_accuracy" in scores else "one class only"
        return f"{scores['accuracy']:.1%} right ({balanced})"
    return f"R² {scores['r2']:.3f}" if "r2" in scores else "not measurable"


SPLITS = {"training": "Training", "validation": "Validation"}
METRICS = {
    "images": ("Images", ","),
    "neg_elbo": ("-ELBO, nats an image", ".2f"),
    "kl": ("  of which KL", ".2f"),
    "squared_error": ("Squared error", ".4f"),
    "active_latents": ("Active latents", "d"),
}
READINGS = {"accuracy": ("accuracy", ".1%"), "balanced_accuracy": ("balanced", ".1%"), "r2": ("R²", ".3f")}


def held_out_table(metrics: Results) -> ResultTable:
    """A column for each split that was measured, and one for the baseline on the held-out images."""
    columns = {title: metrics[key] for key, title in SPLITS.items() if key in metrics}
    columns |= {"Held out": metrics, "Baseline": metrics["baseline"]}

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
            f"({overfit['lowest']:#.5g}), and ended at {overfit['last']:#.5g}. "
            f"Add --opt train.patience={PATIENCE} to stop in time and keep the best model."
        )
    baseline = metrics["baseline"]
    if metrics.get("squared_error", 0) > baseline.get("squared_error", math.inf):
        yield "Held-out reconstructions are worse than the mean example."
    for name, scores in metrics["dials"].items():
        key = "r2" if "r2" in scores else "balanced_accuracy"
        if key in scores and scores[key] <= baseline["dials"].get(name, {}).get(key, -math.inf):
            yield f"The dial '{name}' reads held-out examples no better than the baseline."


def leakage_table(name: str, leak: Results) -> ResultTable:
    form = ".3f" if leak["measure"] == "R²" else ".1%"
    sources = {
        "means": "other latents' means",
        "samples": "other latents, sampled",
        "other_labels": "other labels alone",
    }
    rows = [
        (label, format(leak[key]["linear"], form), format(leak[key]["nonlinear"], form))
        for key, label in sources.items()
        if key in leak
    ]
    rows.append(("chance", format(leak["chance"], form), format(leak["chance"], form)))
    title = f"Leakage of {name} ({leak['measure']} of fresh probes, {leak['images']:,} images, 3-fold)"
    return ResultTable(title, ("Read from", "Linear", "Boosted trees"), rows)


def tables(result: Results) -> Iterator[ResultTable]:
    if "held_out" in result:
        yield held_out_table(result["held_out"])
    if (found := result.get("disentanglement")) and found["scores"]:
        title = f"Disentanglement of {', '.join(found['factors'])} ({found['images']:,} images)"
        yield ResultTable(
            title, ("", ""), [(each["variant"], f"{each['value']:.3f}") for each in found["scores"].values()]
        )
    if probes := result.get("probes"):
        rows = [(part, f"{each['linear']:.2%}", f"{each['nonlinear']:.2%}") for part, each in probes["errors"].items()]
        title = f"Error in classifying {probes['attribute']} (fitted on {probes['train_images']:,} training images)"
        yield ResultTable(title, ("Latents", "Logistic regression", "MLP"), rows)
    if audit := result.get("audit"):
        yield from (leakage_table(name, dial["leakage"]) for name, dial in audit["dials"].items() if "leakage" in dial)
        if audit["judge"]:
            scores = [
                (name, each["method"], agreement(each["real"]), agreement(each["reconstructed"]))
                for name, each in audit["judge"].items()
            ]
            header = ("Attribute", "Classifier", "Real", "Reconstructed")
            yield ResultTable("The attribute classifier, on held-out images", header, scores)
    if result["skipped"]:
        yield ResultTable("Not measured", ("", ""), list(result["skipped"].items()))


def leak_sentence(leak: Results) -> str:
    read, chance = max(leak["means"].values()), leak["chance"]
    share = (read - chance) / (1 - chance)
    amount = "Little" if share < CLEAN else "Some" if share < LEAKY else "Much"
    score = f"R² {read:.2f}" if leak["measure"] == "R²" else f"{read:.0%}, where chance is {chance:.0%}"
    return f"{amount} of it can still be read from the other latents ({score})."


def verdict(dial: Results) -> str:
    """What the audit found out about one dial."""
    parts = []
    if own := dial.get("own_slots"):
        parts.append(f"Alone it reads the attribute: {agreement(own)}.")
    if "flipped" in dial:
        parts.append(f"Set to another class, it gives that class in {dial['flipped']:.1%} of images.")
    if "median_miss" in dial:
        parts.append(f"Set to a value, it misses by {dial['median_miss']:.3g} at the median.")
    if "like_a_warp" in dial:
        parts.append(
            f"Turning it makes {max(dial['like_a_warp'], 0):.0%} of the change that really warping the image would."
        )
    effects = [
        f"{name} changes in {effect['changed']:.1%}"
        if "changed" in effect
        else f"{name} moves by {effect['moved']:.2f} standard deviations"
        for name, effect in dial["side_effects"].items()
    ]
    if effects:
        parts.append(f"Meanwhile {', '.join(effects)}.")
    return " ".join([*parts, leak_sentence(dial["leakage"])] if "leakage" in dial else parts)


def verdicts(result: Results) -> dict[str, str]:
    return {name: verdict(dial) for name, dial in result.get("audit", {}).get("dials", {}).items()}
