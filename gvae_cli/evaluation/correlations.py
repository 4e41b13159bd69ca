"""How the labels go together, and which of their combinations the data lacks."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from scipy.stats.contingency import association, crosstab, expected_freq

from gvae_cli.core import Results
from gvae_cli.data.dataset import Column, Dataset

FEWEST_IMAGES = 10
SCARCE = 0.05
"""A combination is lacking if it has at most this share of the images that it would have by chance."""


def levels(name: str, column: Column) -> tuple[np.ndarray, list[str]]:
    """Each image's class, or third of the values, and what each is called."""
    if column.classes:
        return column.values, [f"{name} {each}" for each in column.classes]
    low, high = np.quantile(column.values, [1 / 3, 2 / 3])
    names = [f"{name} up to {low:.4g}", f"{name} {low:.4g} to {high:.4g}", f"{name} over {high:.4g}"]
    return np.digitize(column.values, [low, high], right=True), names


def correlation(first: Column, second: Column) -> Results:
    """Signed, unless a label has more than two classes."""
    many = [each for each in (first, second) if each.kind == "categorical"]
    if not many:
        return {"measure": "Pearson's r", "value": float(np.corrcoef(first.values, second.values)[0, 1])}
    if len(many) == 2:
        return {"measure": "Cramér's V", "value": association(crosstab(first.values, second.values).count)}
    classes, values = many[0].values.astype(int), (second if many[0] is first else first).values
    means = np.bincount(classes, values) / np.bincount(classes).clip(1)
    return {"measure": "correlation ratio", "value": float(means[classes].std() / values.std())}


def lacking(pair: dict[str, Column]) -> Iterator[Results]:
    indices, names = zip(*(levels(name, column) for name, column in pair.items()), strict=True)
    present, counts = crosstab(*indices)
    expected = expected_freq(counts)
    for cell in zip(*np.nonzero(counts <= SCARCE * expected), strict=True):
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
