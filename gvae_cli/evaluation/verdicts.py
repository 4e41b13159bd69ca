"""Turns a dial's measurements into a verdict: works, weak or failed, with the reasons and what to try."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gvae_cli.core import Results
from gvae_cli.core.errors import some
from gvae_cli.core.results import with_interval
from gvae_cli.evaluation.bootstrap import FEWEST


@dataclass(frozen=True)
class Bar:
    """Below `least` a dial has failed. It works from `good` on, if its interval stays above `least`."""

    least: float
    good: float


READING = Bar(0.2, 0.6)
"""R², or balanced accuracy as a share of the way from chance to perfect."""
BARS = {"flipped": Bar(0.5, 0.85), "closed": Bar(0.3, 0.75), "like_a_warp": Bar(0.3, 0.7)}
"""Edit success and the gap closed count as shares of the attribute classifier's `ceiling`."""
MOST_CHANGED, MOST_MOVED = 0.15, 0.35
"""Side effects: a share of the examples, and standard deviations."""
MOST_UNEXPLAINED = 0.33
"""The reconstructions' squared error, as a share of the mean image's. It counts half where little is redrawn."""
CORRELATED = 0.3
MORE_HELD_OUT = "Hold out more labelled examples or subjects: add some to the data, or to its own test split."
FEWER_LATENTS = (
    "For a change of the whole picture, fewer latents give a stronger dial and a blurrier image: try --latent-dim 16."
)
MANY_LATENTS, MOSTLY_REDRAWN = 32, 0.5
NOT_BY_RETOUCHING = (
    "Its edits bend and tint the image, which can't add or remove a structure. --rendered shows what the model draws. "
    + FEWER_LATENTS
)


def more_training(audit: Results) -> str:
    if audit["stalled"]:
        return "Add labelled examples: the run stopped improving on validation, so more steps would not help."
    return "Train for longer, with --steps or --minutes."


def more_detail(audit: Results) -> str:
    return more_training(audit) + " A larger --latent-dim also keeps more of each example."


@dataclass(frozen=True)
class Fault:
    grade: Literal["weak", "failed"]
    reason: str
    advice: str


class Skill(NamedTuple):
    """A reading on a scale from chance, 0, to perfect, 1, with the ends of its interval."""

    value: float
    low: float = -math.inf
    high: float = math.inf


def skill(scores: Results) -> Skill | None:
    if (key := "r2" if "r2" in scores else "balanced_accuracy") not in scores:
        return None
    chance = scores.get("chance", 0)
    return Skill(*((each - chance) / (1 - chance) for each in (scores[key], *scores.get(f"{key}_interval", ()))))


def ceiling(scores: Results) -> float:
    """What perfect edits would score, read by a classifier that has these scores on real examples."""
    return 1 - math.sqrt((1 - scores["r2"]) / (1 + scores["r2"])) if "r2" in scores else scores["balanced_accuracy"]


def reads(scores: Results) -> str:
    if "r2" in scores:
        return f"R² {with_interval(scores, 'r2', 'z.3f')}"
    return (
        f"balanced accuracy {with_interval(scores, 'balanced_accuracy', '.1%')}, where chance is {scores['chance']:.0%}"
    )


def readable(name: str, classifier: Results) -> bool:
    """Whether the attribute classifier is good enough to be believed about an attribute."""
    found = skill(classifier.get(name, {}).get("real", {}))
    return found is not None and found.value >= READING.good


def unreadable(scores: Results) -> bool:
    """Whether a dial reads too badly for its edits to matter."""
    found = skill(scores)
    return found is not None and found.value < READING.least


def reading_faults(name: str, scores: Results, audit: Results) -> Iterator[Fault]:
    if (found := skill(scores)) is None:
        yield Fault("weak", "The scored examples have only one value of it, so it can't be checked.", MORE_HELD_OUT)
        return
    advice = more_training(audit)
    if unreadable(scores) or not readable(name, audit["judge"]):
        advice = (
            f"Check that the labels belong to these examples, and that the model can see what they describe. {advice}"
        )
    if math.isinf(found.low):
        reason = f"It can't be checked on fewer than {FEWEST} scored examples or subjects. They give {reads(scores)}."
        yield Fault("weak", reason, MORE_HELD_OUT)
    elif found.low < READING.least and found.high >= READING.good:
        yield Fault("weak", f"Too few are scored to tell how well it reads: {reads(scores)}.", MORE_HELD_OUT)
    elif unreadable(scores):
        better = "hardly better than" if found.low > 0 else "no better than"
        yield Fault("failed", f"It reads the scored examples {better} a guess: {reads(scores)}.", advice)
    elif found.value < READING.good:
        yield Fault("weak", f"It often misreads the scored examples: {reads(scores)}.", advice)
    if absent := scores.get("absent"):
        yield Fault("weak", f"No scored example is of {some(absent)}, so that goes unchecked.", MORE_HELD_OUT)


def effect(dial: Results) -> tuple[str, str] | None:
    """The measure of what turning the dial does, and a sentence that gives it."""
    if "flipped" in dial:
        return (
            "flipped",
            f"Set to another class, it gives that class in {with_interval(dial, 'flipped', '.1%')} of examples",
        )
    if "closed" in dial:
        return "closed", f"Set to another value, it closes {with_interval(dial, 'closed', 'z.0%')} of the gap"
    if "like_a_warp" in dial:
        if dial["like_a_warp"] <= 0:
            return "like_a_warp", f"Turning it by {dial['turn']} brings the image no closer to one really warped so"
        removed = with_interval(dial, "like_a_warp", "z.0%")
        return "like_a_warp", (
            f"Turning it by {dial['turn']} removes {removed} of the squared distance to an image really warped so"
        )
    return None


def effect_faults(dial: Results, audit: Results, best: float = 1.0) -> Iterator[Fault]:
    if (found := effect(dial)) is None:
        yield Fault("weak", "The scored examples are too few or too alike to measure its edits.", MORE_HELD_OUT)
        return
    key, sentence = found
    bar, interval = Bar(best * BARS[key].least, best * BARS[key].good), dial.get(f"{key}_interval")
    advice = more_training(audit) + " Or leave the pose out of --deform, if the examples lack it." * (
        key == "like_a_warp"
    )
    if dial.get("redrawn") == 0 and audit.get("noun") != "row" and dial[key] < bar.least:
        advice = NOT_BY_RETOUCHING
    elif key == "flipped" and dial.get("redrawn", 0) > MOSTLY_REDRAWN and audit.get("latent_dim", 0) > MANY_LATENTS:
        advice = FEWER_LATENTS
    each = dial.get("flipped_to", {})
    hardest = min(each, key=each.get, default=None)
    if dial[key] < bar.good:
        yield Fault("failed" if dial[key] < bar.least else "weak", f"{sentence}.", advice)
    elif hardest is not None and each[hardest] < bar.least:
        yield Fault("weak", f"Only {each[hardest]:.0%} of edits to {hardest} succeed.", f"Add examples of {hardest}.")
    elif interval is None or interval[0] < bar.least:
        yield Fault("weak", f"{sentence}, but too few are scored to be sure.", MORE_HELD_OUT)


def side_effect_faults(name: str, effects: Results, audit: Results) -> Iterator[Fault]:
    """The two worst. An attribute that the classifier can't read changes at random, and is passed over."""

    def excess(other: str) -> float:
        found = effects[other]
        return found["changed"] / MOST_CHANGED if "changed" in found else found["moved"] / MOST_MOVED

    over = [other for other in effects if excess(other) > 1 and readable(other, audit["judge"])]
    for other in sorted(over, key=excess, reverse=True)[:2]:
        found = effects[other]
        reason = (
            f"Its edits change {other} in {with_interval(found, 'changed', '.1%')} of examples"
            if "changed" in found
            else f"Its edits move {other} by {with_interval(found, 'moved', '.2f')} standard deviations"
        )
        pair = (each["value"] for each in audit["labels"]["correlations"] if set(each["attributes"]) == {name, other})
        if audit["dials"][name]["redrawn"] * found["reconstructed"] > 0.7 * found.get("changed", found.get("moved")):
            yield Fault("weak", f"{reason}, much as plain reconstruction does.", more_detail(audit))
        elif other not in audit["dials"]:
            yield Fault("weak", f"{reason}.", f"Add {other} to --attrs, so that it is held still.")
        elif abs(value := next(pair, 0)) >= CORRELATED:
            advice = f"Add examples in which {name} and {other} do not go together."
            yield Fault("weak", f"{reason}; the two labels correlate at {value:.2f}.", advice)
        else:
            yield Fault("weak", f"{reason}.", more_training(audit))


def edit_faults(name: str, dial: Results, audit: Results) -> Iterator[Fault]:
    if readable(name, audit["judge"]):
        yield from effect_faults(dial, audit, ceiling(audit["judge"][name]["real"]))
    elif skill(scores := audit["judge"].get(name, {}).get("real", {})):
        reason = f"Its edits can't be confirmed, as the attribute classifier misreads real examples: {reads(scores)}."
        yield Fault("weak", reason, "Add labelled examples, and judge the edits by eye in `gvae eval --report`.")
    yield from side_effect_faults(name, dial["side_effects"], audit)
    felt = max(dial["redrawn"], 0 if audit.get("noun") == "row" else 0.5)
    if felt * (unexplained := audit["reconstruction"]["unexplained"]) > MOST_UNEXPLAINED:
        reason = f"Edits lose much of the example: reconstructions have {unexplained:.0%} of the mean example's error."
        yield Fault("weak", reason, more_detail(audit))


def caveats(name: str, audit: Results) -> list[str]:
    """What limits even a dial that works."""
    pairs = (each["attributes"] for each in audit.get("labels", {}).get("lacking", ()) if name in each["attributes"])
    others = list(dict.fromkeys(other for pair in pairs for other in pair if other != name))
    return [f"The data lacks some of its combinations with {some(others)}, so edits there extrapolate."] * bool(others)


def verdict(name: str, audit: Results) -> Results:
    """`audit` needs the dial's edits, unless the dial is `unreadable`. The advice is for the first fault."""
    dial, praise = audit["dials"][name], []
    if (scores := dial.get("own_slots")) is None:
        faults = list(effect_faults(dial, audit))
    else:
        faults = list(reading_faults(name, scores, audit))
        if not unreadable(scores):
            faults += edit_faults(name, dial, audit)
        praise = [] if faults else [f"It reads the scored examples with {reads(scores)}."]
    if faults:
        faults.sort(key=lambda fault: fault.grade)
        return {"grade": faults[0].grade, "reasons": [fault.reason for fault in faults], "advice": faults[0].advice}
    praise += [f"{each[1]}." for each in [effect(dial)] if each]
    return {"grade": "works", "reasons": praise + caveats(name, audit), "advice": ""}
