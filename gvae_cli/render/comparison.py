"""A comparison of runs, as tables with a column for each."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from gvae_cli.core import Results
from gvae_cli.core.results import ResultTable, with_interval
from gvae_cli.render.description import spelled
from gvae_cli.render.display import Passage

PATHS = ("parent", "data.source", "data.labels")
MEASURES = {
    "balanced_accuracy": ("balanced accuracy", ".1%"),
    "r2": ("R²", "z.3f"),
    "flipped": ("edit success", ".1%"),
    "closed": ("gap closed", "z.1%"),
    "like_a_warp": ("like a warp", "z.1%"),
}


def setting_cells(key: str, values: list[object]) -> list[str]:
    """Paths are shown from the working folder, where they lie within it."""

    def cell(value: object) -> str:
        if isinstance(value, list):
            return ", ".join(map(cell, value)) or "none"
        return (
            ""
            if value is None
            else spelled(value)
            if key not in PATHS
            else str(value).removeprefix(f"{Path.cwd()}{os.sep}")
        )

    return list(map(cell, values))


def metric_rows(runs: list[Results]) -> Iterator[tuple[str, ...]]:
    def row(label: str, key: str, form: str, within: Callable[[Results], Results] = dict) -> tuple[str, ...]:
        found = (within(run["held_out"]) if run["held_out"] else {} for run in runs)
        return label, *(with_interval(each, key, form) if key in each else "" for each in found)

    def dial(name: str) -> Callable[[Results], Results]:
        return lambda found: (
            (own := found["audit"]["dials"].get(name, {})) | own.get("own_slots", {}) | own.get("verdict", {})
        )

    yield (
        "Trained",
        *(f"{run['step']:,} steps, {run['seconds']:.0f} s" + ", unfinished" * (not run["finished"]) for run in runs),
    )
    yield (
        "Test set",
        *(f"{run['test_set']}, of {run['held_out']['images']:,}" if run["held_out"] else "" for run in runs),
    )
    yield row("-ELBO", "neg_elbo", ".1f")
    yield row("Squared error", "squared_error", ".3g")
    for name in dict.fromkeys(name for run in runs if run["held_out"] for name in run["held_out"]["audit"]["dials"]):
        yield row(name, "grade", "", dial(name))
        yield from (row(f"  {label}", key, form, dial(name)) for key, (label, form) in MEASURES.items())


def cautions(result: Results) -> Iterator[str]:
    runs = [run for run in result["runs"] if run["held_out"]]
    scored = [run["held_out"]["scored"] for run in runs]
    if result["same_test_set"] is False:
        yield (
            "The test sets differ, so only runs with the same letter can be compared. To score them all on the same "
            "examples, give each to `gvae eval` with one --data that none was trained on."
        )
    elif result["same_test_set"]:
        yield "All were scored on the same examples."
        for name in dict.fromkeys(name for each in scored for name in each["labels"]):
            if len({each["labels"][name] for each in scored if name in each["labels"]}) > 1:
                yield f"But their labels of {name} differ."
    if len({each["view"] for each in scored}) > 1:
        yield "They see examples at different sizes or scales, so their -ELBO and squared error can't be compared."
    elif any(
        key.startswith("backbone.") and key.endswith(("likelihood", "sigma", "name")) for key in result["settings"]
    ):
        yield "Their backbones or likelihoods differ, so their -ELBO may not be comparable."
    for run in (run for run in runs if not run["held_out"]["checked"]):
        yield f"Whether {run['name']} was trained on its test set can't be checked."
    if runs:
        yield "Brackets are 95% bootstrap intervals over the examples or subjects. They leave out the luck of the seed."


def passages(result: Results) -> Iterator[Passage]:
    header = ("", *(run["name"] for run in result["runs"]))
    rows = [(key, *setting_cells(key, values)) for key, values in result["settings"].items()]
    yield ResultTable("Settings that differ", header, rows) if rows else "Their settings are the same."
    yield ResultTable(
        "Held-out metrics and verdicts", header, [row for row in metric_rows(result["runs"]) if any(row[1:])]
    )
    yield from cautions(result)
