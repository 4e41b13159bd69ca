"""The audit's results as tables and plain sentences, for the terminal and the report alike."""

from collections.abc import Iterator
from dataclasses import dataclass

from gvae_cli.core import Results
from gvae_cli.core.results import ResultTable, with_interval

MOST_ROWS = 12
CLEAN, LEAKY = 0.1, 0.3
"""The gap between the intervals, as a share of the way from chance to perfect, that is some and much."""
SOURCES = {
    "means": "all other latents' means",
    "samples": "all other latents, sampled",
    "unguided": "unguided latents' means",
    "other_labels": "other labels alone",
}


@dataclass(frozen=True)
class Verdict:
    dial: str
    grade: str
    reasons: list[str]
    advice: str

    @property
    def explained(self) -> str:
        return "\n".join([*self.reasons, *([f"To try: {self.advice}"] if self.advice else [])])


def verdicts(audit: Results) -> list[Verdict]:
    return [Verdict(name, **dial["verdict"]) for name, dial in audit.get("dials", {}).items()]


def basis(audit: Results) -> str:
    """What the intervals are."""
    nouns = f"{audit.get('noun', 'image')}s"
    drawn = "whole subjects" if "subjects" in audit else nouns
    whose = f" (subjects: {audit['subjects']:,})" if "subjects" in audit else ""
    images = f"Held-out {nouns}" if audit["checked"] else nouns.capitalize()
    return f"{images} edited: {audit['images']:,}{whose}. Any brackets are 95% bootstrap intervals over {drawn}."


def said(audit: Results) -> Iterator[ResultTable | str]:
    """The verdicts that end `train` and `eval`."""
    if found := verdicts(audit):
        yield from (ResultTable(f"Dial {each.dial}: {each.grade}", ("",), [(each.explained,)]) for each in found)
        yield basis(audit)
    yield from (f"No verdict on {name}: {why}." for name, why in audit.get("unaudited", {}).items())


def agreement(scores: Results) -> str:
    if "balanced_accuracy" in scores:
        return f"{with_interval(scores, 'balanced_accuracy', '.1%')} balanced accuracy"
    if "accuracy" in scores:
        return f"{scores['accuracy']:.1%} right, of one class only"
    return f"R² {with_interval(scores, 'r2', 'z.3f')}" if "r2" in scores else "not measurable"


def success_rows(name: str, dial: Results, audit: Results) -> Iterator[tuple[str, ...]]:
    if own := dial.get("own_slots"):
        yield "Reading", agreement(own), f"chance {own['chance']:.1%}" if "chance" in own else ""
    real = audit["judge"].get(name, {}).get("real")
    ceiling = f"the classifier has {agreement(real)} on real examples" if real else ""
    if "flipped" in dial:
        yield "Edit success", with_interval(dial, "flipped", ".1%"), ceiling
        each = sorted(dial["flipped_to"].items(), key=lambda pair: pair[1])
        hardest = [f"the hardest three of {len(each)} classes" * (len(each) > 3), "", ""]
        yield from (
            (f"  to {label}", f"{share:.1%}", note) for (label, share), note in zip(each, hardest, strict=False)
        )
    if "closed" in dial:
        yield "Gap closed", with_interval(dial, "closed", "z.1%"), ceiling
    if "miss" in dial:
        yield "Mean miss", with_interval(dial, "miss", ".3g"), f"median {dial['median_miss']:.3g}"
    if "like_a_warp" in dial:
        yield "Distance to a real warp removed", with_interval(dial, "like_a_warp", "z.1%"), f"turned by {dial['turn']}"


def cost_rows(dial: Results, audit: Results) -> Iterator[tuple[str, ...]]:
    for other, effect in dial["side_effects"].items():
        label, key, form = ("changes", "changed", ".1%") if "changed" in effect else ("moves, in SDs", "moved", ".2f")
        doubt = "" if audit["judge"].get(other, {}).get("trusted") else "; the classifier can't read it"
        beside = f"reconstruction {effect['reconstructed']:{form}}{doubt}"
        yield f"{other} {label}", with_interval(effect, key, form), beside
    labels = {"edited": "PSNR of the edit", "there_and_back": "  there and back"}
    for key in (key for key in labels if key in dial.get("psnr", ())):
        beside = f"reconstruction {audit['reconstruction']['psnr']:.1f}" * (key == "edited")
        yield labels[key], f"{with_interval(dial['psnr'], key, '.1f')} dB", beside
    if "edited" in (kid := dial.get("kid", {})):
        beside = f"reconstruction {kid['reconstructed']:z.3f}" if "reconstructed" in kid else ""
        yield "KID from real examples", f"{kid['edited']:z.3f}", beside


def leakage_table(name: str, leak: Results) -> ResultTable:
    form, chance = "z.2f" if leak["measure"] == "R²" else ".1%", leak["chance"]
    rows = [
        (label, *(with_interval(leak[key], probe, form) for probe in ("linear", "nonlinear")))
        for key, label in SOURCES.items()
        if key in leak
    ]
    rows.append(("chance", format(chance, form), format(chance, form)))
    read, revealed = (
        max(leak[key].get(f"{probe}_interval", [leak[key][probe]] * 2)[end] for probe in ("linear", "nonlinear"))
        if key in leak
        else chance
        for key, end in (("means", 0), ("other_labels", 1))
    )
    excess = (read - max(chance, revealed)) / (1 - chance)
    amount = "little shown" if excess < CLEAN else "some" if excess < LEAKY else "much"
    beyond = "what the other labels reveal" if "other_labels" in leak else "chance"
    title = f"Leakage of {name}: {amount} beyond {beyond} ({leak['measure']} of probes, {leak['images']:,} examples)"
    return ResultTable(title, ("Read from", "Linear", "Boosted trees"), rows)


def dial_tables(name: str, audit: Results) -> Iterator[ResultTable]:
    dial = audit["dials"][name]
    rows = [*success_rows(name, dial, audit), *cost_rows(dial, audit)]
    yield ResultTable(f"Measures of {name}, against the original examples", ("", "Measured", "For comparison"), rows)
    if "leakage" in dial:
        yield leakage_table(name, dial["leakage"])


def label_tables(labels: Results) -> Iterator[ResultTable]:
    def shortened(found: list[Results]) -> str:
        return f" (the first {MOST_ROWS} of {len(found):,})" * (len(found) > MOST_ROWS)

    if found := labels["correlations"]:
        rows = [(" and ".join(each["attributes"]), f"{each['value']:z.2f}", each["measure"]) for each in found]
        yield ResultTable(f"How the labels go together{shortened(found)}", ("", "", ""), rows[:MOST_ROWS])
    if found := labels["lacking"]:
        rows = [(", with ".join(each["values"]), f"{each['images']:,}", f"{each['expected']:,.0f}") for each in found]
        title = f"Combinations that the data lacks, where an edit is an extrapolation{shortened(found)}"
        yield ResultTable(title, ("", "Examples", "Expected by chance"), rows[:MOST_ROWS])


def shared_tables(audit: Results) -> Iterator[ResultTable]:
    """Those that belong to no one dial."""
    if "labels" in audit:
        yield from label_tables(audit["labels"])
    if scores := audit.get("judge"):
        rows = [
            (name, each["method"], agreement(each["real"]), agreement(each["reconstructed"]))
            for name, each in scores.items()
        ]
        header = ("Attribute", "Classifier", "Real", "Reconstructed")
        yield ResultTable("The attribute classifier, on the scored examples", header, rows)
