"""An evaluation's results as tables and plain sentences, for the terminal and the report alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gvae_cli.core import Settings

CLEAN, LEAKY = 0.1, 0.3
"""Leakage as a share of the way from chance to perfect: below the first is little, above the second is much."""


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


def agreement(scores: Settings) -> str:
    if "accuracy" in scores:
        return f"{scores['accuracy']:.1%} right ({scores['balanced_accuracy']:.1%} balanced)"
    return f"R² {scores['r2']:.3f}" if "r2" in scores else "not measurable"


def held_out_table(figures: Settings) -> Table:
    rows = []
    if "neg_elbo" in figures:
        parts = f"of which KL {figures['kl']:.2f}"
        rows.append(("-ELBO", f"{figures['neg_elbo']:.2f} nats an image ({parts})"))
    if figures["images"]:
        rows.append(("Squared error", f"{figures['squared_error']:.4f} a value, decoding the means"))
        rows.append(("Active latents", f"{figures['active_latents']} (variance of the mean above 0.01)"))
    rows += [(f"{name}, from its own latents", agreement(scores)) for name, scores in figures["dials"].items()]
    return Table(f"Held out ({figures['images']:,} images)", ("", ""), rows)


def leakage_table(name: str, leak: Settings) -> Table:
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
    return Table(title, ("Read from", "Linear", "Boosted trees"), rows)


def tables(result: Settings) -> Iterator[Table]:
    if "held_out" in result:
        yield held_out_table(result["held_out"])
    if (found := result.get("disentanglement")) and found["scores"]:
        title = f"Disentanglement of {', '.join(found['factors'])} ({found['images']:,} images)"
        yield Table(title, ("", ""), [(each["variant"], f"{each['value']:.3f}") for each in found["scores"].values()])
    if probes := result.get("probes"):
        rows = [(part, f"{each['linear']:.2%}", f"{each['nonlinear']:.2%}") for part, each in probes["errors"].items()]
        title = f"Error in classifying {probes['attribute']} (fitted on {probes['train_images']:,} training images)"
        yield Table(title, ("Latents", "Logistic regression", "MLP"), rows)
    if audit := result.get("audit"):
        yield from (leakage_table(name, dial["leakage"]) for name, dial in audit["dials"].items() if "leakage" in dial)
        if audit["judge"]:
            judges = [
                (name, each["method"], agreement(each["real"]), agreement(each["reconstructed"]))
                for name, each in audit["judge"].items()
            ]
            yield Table("The judge, on held-out images", ("Attribute", "Judge", "Real", "Reconstructed"), judges)
    if result["skipped"]:
        yield Table("Not measured", ("", ""), list(result["skipped"].items()))


def leak_sentence(leak: Settings) -> str:
    read, chance = max(leak["means"].values()), leak["chance"]
    share = (read - chance) / (1 - chance)
    amount = "Little" if share < CLEAN else "Some" if share < LEAKY else "Much"
    score = f"R² {read:.2f}" if leak["measure"] == "R²" else f"{read:.0%}, where chance is {chance:.0%}"
    return f"{amount} of it can still be read from the other latents ({score})."


def verdict(dial: Settings) -> str:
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
        else f"{name} moves by {effect['moved']:.2f} deviations"
        for name, effect in dial["side_effects"].items()
    ]
    if effects:
        parts.append(f"Meanwhile {', '.join(effects)}.")
    return " ".join([*parts, leak_sentence(dial["leakage"])] if "leakage" in dial else parts)


def verdicts(result: Settings) -> dict[str, str]:
    return {name: verdict(dial) for name, dial in result.get("audit", {}).get("dials", {}).items()}
