"""95% intervals by the percentile bootstrap. Where images belong to subjects, whole subjects are drawn."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from gvae_cli.core import Results
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.stores import first_twins
from gvae_cli.data.streams import spans

DRAWS, TAIL = 1000, 0.025
MANY = 2000
FEWEST = 5
"""With fewer images or subjects than this, there is no interval."""

Statistic = Callable[[np.ndarray], np.ndarray]
"""How often each of N images is in each of B draws, [B, N] → its value in each, [B]; NaN where it has none."""


def mean(values: np.ndarray) -> Statistic:
    return lambda counts: counts @ values / counts.sum(1)


def balanced_mean(values: np.ndarray, classes: np.ndarray) -> Statistic:
    """The mean of each class's own mean, over the classes that were drawn."""
    members = (classes[:, None] == np.unique(classes)).astype(float)

    def statistic(counts: np.ndarray) -> np.ndarray:
        sizes = counts @ members
        return np.nansum(counts @ (members * values[:, None]) / sizes, axis=1) / (sizes > 0).sum(1)

    return statistic


def reduction(after: np.ndarray, before: np.ndarray) -> Statistic:
    """The share of an error that is gone."""
    return lambda counts: 1 - (counts @ after) / (counts @ before)


def r2(said: np.ndarray, labels: np.ndarray) -> Statistic:
    centred = labels - labels.mean(dtype=float)

    def statistic(counts: np.ndarray) -> np.ndarray:
        variance = mean(centred**2)(counts) - mean(centred)(counts) ** 2
        return 1 - mean((said - labels) ** 2)(counts) / np.where(variance > 1e-9 * labels.var(), variance, np.nan)

    return statistic


def subjects(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """Whose each row is, numbered from 0. With no groups, each is its own, but for twins."""
    whose = rows[first_twins(data.hashes[rows])] if data.groups is None else data.groups.values[rows]
    return np.unique(whose, return_inverse=True)[1]


@lru_cache(4)
def draws_of(units: int) -> np.ndarray:
    """[DRAWS, units]: how often each is drawn. For thousands, counting is far quicker than NumPy's multinomial."""
    random = np.random.default_rng(0)
    if units <= MANY:
        return random.multinomial(units, np.full(units, 1 / units), DRAWS).astype(np.uint8)
    return np.array([np.bincount(random.integers(units, size=units), minlength=units) for _ in range(DRAWS)], np.uint8)


class Bootstrap:
    """Each result is `{name: value, name_interval: [low, high]}`, less whatever the images can't give."""

    def __init__(self, data: Dataset, rows: np.ndarray) -> None:
        self.whose = subjects(data, rows)
        self.units = units = int(self.whose.max()) + 1
        self.counts = draws_of(units).take(self.whose, axis=1)

    def estimate(self, name: str, statistic: Statistic) -> Results:
        with np.errstate(divide="ignore", invalid="ignore"):
            (value,) = statistic(np.ones(self.counts[:1].shape))
            draws = np.concatenate([statistic(self.counts[span] * 1.0) for span in spans(DRAWS, len(self.whose))])
        if not np.isfinite(value):
            return {}
        if self.units < FEWEST:
            return {name: float(value)}
        return {
            name: float(value),
            f"{name}_interval": np.quantile(draws[np.isfinite(draws)], [TAIL, 1 - TAIL]).tolist(),
        }

    def share(self, name: str, hits: np.ndarray, classes: np.ndarray | None = None) -> Results:
        """How often something happens; given `classes`, averaged over them.

        If a class has only hits or only misses, every draw agrees on it however few it has. Its exact binomial limit
        then widens the interval.
        """
        classes = np.zeros(len(hits)) if classes is None else classes
        found = self.estimate(name, balanced_mean(hits, classes))
        if interval := found.get(f"{name}_interval"):
            members = [classes == each for each in np.unique(classes)]
            for end, sign, unanimous in ((0, -1, hits), (1, 1, ~hits)):
                doubts = [1 - TAIL ** (1 / len(set(self.whose[own]))) for own in members if unanimous[own].all()]
                widths = [interval[end] - found[name], *(doubt / len(members) for doubt in doubts)]
                interval[end] = float(np.clip(found[name] + sign * np.linalg.norm(widths), 0, 1))
        return found

    def agreement(self, said: np.ndarray, labels: np.ndarray, continuous: bool) -> Results:
        """R², or accuracy beside its chance level. Balanced accuracy needs two classes."""
        if continuous:
            return self.estimate("r2", r2(said, labels)) if labels.var() else {}
        found = self.share("accuracy", said == labels)
        if (classes := len(np.unique(labels))) > 1:
            found |= self.share("balanced_accuracy", said == labels, labels) | {"chance": 1 / classes}
        return found
