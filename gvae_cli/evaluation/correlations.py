"""How the labels go together, and which of their combinations the data lacks."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from scipy.stats.contingency import association, crosstab, expected_freq

from gvae_cli.core import Results
from gvae_cli.data.column import Column
from gvae_cli.data.dataset import Dataset

FEWEST_IMAGES = 10
SCARCE, LEAST_EXPECTED = 0.05, 3
"""A combination is lacking if it has at most this share of the images that it would have by chance, if enough."""


def named_levels(name: str, column: Column) -> tuple[np.ndarray, list[str]]:
    """Each image's class, or third of the values, and what each is called."""
    if column.classes:
        return column.values, [f"{name} {each}" for each in column.classes]
    low, high = np.quantile(column.values, [1 / 3, 2 / 3])
    names = [f"{name} up to {low:.4g}", f"{name} {low:.4g} to {high:.4g}", f"{name} over {high:.4g}"]
    return np.digitize(column.values, [low, high], right=True), names


def correlation(first: Column, second: Column) -> Results:
    """Signed, unless a label has more than two classes. Then it is corrected for what chance gives so few images."""
    many, count = [each for each in (first, second) if each.kind == "categorical"], len(first.values)
    if not many:
        return {"measure": "Pearson's r", "value": float(np.corrcoef(first.values, second.values)[0, 1])}
    if len(many) == 2:
        table = crosstab(first.values, second.values).count
        measure, share, freedom = "Cramér's V", association(table) ** 2, max(table.shape) - 1
    else:
        classes, values = many[0].values.astype(int), (second if many[0] is first else first).values
        means = np.bincount(classes, values) / np.bincount(classes).clip(1)
        measure, share, freedom = "correlation ratio", means[classes].var() / values.var(), len(set(classes)) - 1
    chance = freedom / (count - 1)
    return {"measure": measure, "value": float(np.sqrt(max(0, share - chance) / max(1 - chance, 1e-9)))}


def lacking(pair: dict[str, Column]) -> Iterator[Results]:
    indices, names = zip(*(named_levels(name, column) for name, column in pair.items()), strict=True)
    present, counts = crosstab(*indices)
    expected = expected_freq(counts)
    for cell in zip(*np.nonzero((counts <= SCARCE * expected) & (expected >= LEAST_EXPECTED)), strict=True):
        yield {
            "attributes": list(pair),
            "values": [each[int(level[i])] for each, level, i in zip(names, present, cell, strict=True)],
            "images": int(counts[cell]),
            "expected": float(expected[cell]),
        }


def label_structure(data: Dataset, names: Sequence[str], dials: Sequence[str]) -> Results:
    """For each pair of `names` with a dial in it, on the training images that have both. The strongest come first."""
    correlations, gaps, train = [], list[Results](), data.splits["train"]
    for both in combinations(names, 2):
        if not set(both) & set(dials):
            continue
        rows = train[~np.isnan([data.columns[name].values[train] for name in both]).any(0)]
        if len(rows) >= FEWEST_IMAGES and all(data.columns[name].varies(rows) for name in both):
            pair = {name: Column(data.columns[name].values[rows], data.columns[name].classes) for name in both}
            correlations.append({"attributes": list(both), "images": len(rows)} | correlation(*pair.values()))
            gaps += lacking(pair)
    return {
        "correlations": sorted(correlations, key=lambda each: -abs(each["value"])),
        "lacking": sorted(gaps, key=lambda each: -each["expected"]),
    }
