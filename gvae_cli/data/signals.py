"""Tells a spectrum or a recording from features that each have a unit of their own."""

import re
import warnings
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from gvae_cli.data.config import DataConfig

SHORTEST, SMOOTH, SAMPLE = 16, 0.6, 500
FIRST_PLACE = 20
"""Headings that count from below this are no axis. The first few may be those of labels."""
NUMBERED = re.compile(r"(\D*?)((?:^-)?\d+(?:[.,]\d+)?)(\D*(?:[-−^]+1)?)")


def place(name: str) -> float:
    """The number in a heading such as `nm_450.5`."""
    return float(match[2].replace(",", ".")) if (match := NUMBERED.fullmatch(name)) else np.nan


def is_monotonic(numbers: np.ndarray) -> bool:
    return bool((np.diff(numbers) > 0).all() or (np.diff(numbers) < 0).all())


def numbered_run(names: Sequence[str]) -> range:
    """The longest run of headings that differ only in a number, which rises or falls."""

    def form(at: int) -> object:
        return match.group(1, 3) if (match := NUMBERED.fullmatch(names[at])) else at

    runs = (list(run) for _, run in groupby(range(len(names)), form))
    steady = (run for run in runs if len(run) > 1 and is_monotonic(np.array([place(names[at]) for at in run])))
    return max((range(run[0], run[-1] + 1) for run in steady), key=len, default=range(0))


def is_axis(names: Sequence[str]) -> bool:
    """Whether numbered headings are wavelengths or times, and not just a count, as `V1` and `V2` are."""
    places = np.array(list(map(place, names)))
    steps = np.abs(np.diff(places))
    counts = min(places) < FIRST_PLACE and (steps == 1).all()
    return not counts and bool(names[0][0].isdigit() or steps.max() < 1.5 * steps.min())


def is_smooth(values: np.ndarray) -> bool:
    """[N, F]: whether neighbouring values go together, in the examples or in how they differ from their mean."""

    def neighbours(x: np.ndarray) -> float:
        return float(np.nanmedian(np.nansum(x[:, 1:] * x[:, :-1], axis=1) / np.nansum(x**2, axis=1)))

    x = np.asarray(values[:: max(1, len(values) // SAMPLE)], float)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        varying = neighbours(x - np.nanmean(x, axis=0))
        return varying > SMOOTH or neighbours(x - np.nanmean(x, axis=1, keepdims=True)) > (1 + SMOOTH) / 2


def signal_in(values: np.ndarray, names: Sequence[str] | None, config: DataConfig) -> range:
    """The columns of [N, F] that make one signal, if any do. An array has no `names`."""
    run = range(values.shape[1]) if names is None else numbered_run(names)
    if config.scale != "auto":
        return run if config.scale == "shared" else range(0)
    part = slice(run.start, run.stop)
    return (
        run if len(run) >= SHORTEST and ((names and is_axis(names[part])) or is_smooth(values[:, part])) else range(0)
    )
