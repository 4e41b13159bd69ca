"""Disentanglement metrics, after disentanglement_lib. Codes are [N, D]; factors are [N, F] level indices."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
from scipy.stats import entropy
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score
from sklearn.svm import LinearSVC

from gvae_cli.core import Results

TRAIN, TEST, GROUP, BINS = 10_000, 5_000, 64, 20
LEAST_IMAGES, MOST_LEVELS = 50, 100
IMAGES_A_LEVEL = 10
"""With fewer, a score that counts or classifies levels mostly measures the size of the sample."""


def binned(values: np.ndarray) -> np.ndarray:
    return np.digitize(values, np.histogram_bin_edges(values, BINS)[:-1])


def levels(values: np.ndarray) -> np.ndarray:
    """A factor's values as indices from 0. More than the bins are binned, unless they are the steps of a grid."""
    distinct = np.unique(values)
    if len(distinct) > BINS:
        steps = (distinct - distinct[0]) / np.diff(distinct).min()
        on_grid = steps[-1] < MOST_LEVELS and np.allclose(steps, steps.round(), atol=0.01)
        values = values if on_grid and len(values) >= IMAGES_A_LEVEL * len(distinct) else binned(values)
    return np.unique(values, return_inverse=True)[1]


def is_full_grid(factors: np.ndarray) -> bool:
    """Whether every combination of levels occurs, each as often as any other."""
    sizes = factors.max(0) + 1
    if np.prod(sizes, dtype=float) > len(factors):
        return False
    counts = np.bincount(np.ravel_multi_index(tuple(factors.T), sizes), minlength=np.prod(sizes))
    return bool(counts.min() == counts.max())


def halves(count: int) -> tuple[slice, slice]:
    cut = min(TRAIN, 2 * count // 3)
    return slice(cut), slice(cut, cut + TEST)


def sharing(factor: np.ndarray, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each of `rows`, a random row with the same level of the factor."""
    counts = np.bincount(factor)
    starts, level = np.cumsum(counts) - counts, factor[rows]
    return np.argsort(factor, kind="stable")[starts[level] + random.integers(counts[level])]


def votes(
    factors: np.ndarray, vote: Callable[[np.ndarray, int], np.ndarray]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Training, then test points, in equal numbers for each factor, with the factor that made each."""
    for count in (TRAIN // factors.shape[1], TEST // factors.shape[1]):
        yield np.concatenate([vote(factor, count) for factor in factors.T]), np.arange(factors.shape[1]).repeat(count)


def z_diff(codes: np.ndarray, factors: np.ndarray) -> float:
    """Higgins et al.: tell which factor 64 pairs agree on, from their mean absolute difference."""
    random = np.random.default_rng(0)

    def vote(factor: np.ndarray, count: int) -> np.ndarray:
        first = random.integers(len(codes), size=(count, GROUP))
        return np.abs(codes[first] - codes[sharing(factor, first, random)]).mean(1)

    train, test = votes(factors, vote)
    return float(LogisticRegression(max_iter=500).fit(*train).score(*test))


def factor_score(codes: np.ndarray, factors: np.ndarray) -> float:
    """Kim and Mnih: tell which factor 64 images share, from the latent that varies least among them."""
    random = np.random.default_rng(0)
    codes = codes[:, codes[:TRAIN].std(0, ddof=1) >= 0.05]
    if not codes.size:
        return 0.0
    codes = codes / codes[:TRAIN].std(0, ddof=1)

    def vote(factor: np.ndarray, count: int) -> np.ndarray:
        leaders = random.integers(len(codes), size=(count, 1)).repeat(GROUP, 1)
        return codes[sharing(factor, leaders, random)].var(1, ddof=1).argmin(1)

    train, (latents, truth) = votes(factors, vote)
    tally = np.zeros((codes.shape[1], factors.shape[1]))
    np.add.at(tally, train, 1)
    return float(np.mean(tally.argmax(1)[latents] == truth))


def gaps(scores: np.ndarray) -> np.ndarray:
    """[D, F] → each factor's best score less its second best, [F]."""
    ranked = np.sort(np.vstack([np.zeros(scores.shape[1]), scores]), axis=0)
    return ranked[-1] - ranked[-2]


def squared_correlations(codes: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """[D, F]; 0 for a constant latent."""
    codes, factors = codes - codes.mean(0, dtype=float), factors - factors.mean(0)
    variances = np.outer(codes.var(0), factors.var(0))
    covariance = codes.T @ factors / len(codes)
    return np.divide(covariance**2, variances, out=np.zeros_like(variances), where=variances > 1e-12)


def sap_continuous(codes: np.ndarray, factors: np.ndarray) -> float:
    """Kumar et al., from squared correlations."""
    return float(gaps(squared_correlations(codes[:TRAIN], factors[:TRAIN])).mean())


def sap_discrete(codes: np.ndarray, factors: np.ndarray) -> float:
    """Kumar et al., from the test accuracy of a linear SVM on one latent."""
    train, test = halves(len(codes))
    scores = np.zeros((codes.shape[1], factors.shape[1]))
    for i, j in product(*map(range, scores.shape)):
        svm = LinearSVC(C=0.01, class_weight="balanced", dual=False).fit(codes[train, i, None], factors[train, j])
        scores[i, j] = svm.score(codes[test, i, None], factors[test, j])
    return float(gaps(scores).mean())


def information(codes: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """[D, F]: the share of each factor's entropy that each binned latent holds."""
    shared = [[mutual_info_score(code, factor) for factor in factors.T] for code in map(binned, codes.T)]
    return np.array(shared) / [max(entropy(np.bincount(factor)), 1e-12) for factor in factors.T]


def mig(codes: np.ndarray, factors: np.ndarray) -> float:
    """Chen et al.'s mutual information gap."""
    return float(gaps(information(codes[:TRAIN], factors[:TRAIN])).mean())


def concentration(importance: np.ndarray) -> float:
    """How nearly each row has its importance in one column, weighted by the row's total."""
    spread = entropy(importance + 1e-11, base=max(importance.shape[1], 2), axis=1)
    return float(np.average(1 - spread, weights=importance.sum(1) if importance.any() else None))


def dci(codes: np.ndarray, factors: np.ndarray) -> dict[str, float]:
    """Eastwood and Williams, with importances from random forests."""
    train, test = halves(len(codes))
    forests = [
        RandomForestClassifier(20, max_depth=12, max_features=None, random_state=0, n_jobs=-1).fit(
            codes[train], factor[train]
        )
        for factor in factors.T
    ]
    importance = np.stack([forest.feature_importances_ for forest in forests], axis=1)
    right = [forest.score(codes[test], factor[test]) for forest, factor in zip(forests, factors.T, strict=True)]
    return {
        "dci_disentanglement": concentration(importance),
        "dci_completeness": concentration(importance.T),
        "dci_informativeness": float(np.mean(right)),
    }


METRICS: dict[str, Callable[[np.ndarray, np.ndarray], dict[str, float]]] = {
    "z-diff": lambda *data: {"z_diff": z_diff(*data)},
    "factor": lambda *data: {"factor": factor_score(*data)},
    "sap": lambda *data: {"sap_continuous": sap_continuous(*data), "sap_discrete": sap_discrete(*data)},
    "mig": lambda *data: {"mig": mig(*data)},
    "dci": dci,
}
VARIANTS = {
    "z_diff": "Z-Diff (64 pairs, logistic regression)",
    "factor": "Factor score (64 images, majority vote)",
    "sap_continuous": "SAP (continuous, squared correlation)",
    "sap_discrete": "SAP (discrete, linear SVM)",
    "mig": "MIG (20 equal-width bins)",
    "dci_disentanglement": "DCI disentanglement (random forest)",
    "dci_completeness": "DCI completeness (random forest)",
    "dci_informativeness": "DCI informativeness (random forest)",
}


def score(codes: np.ndarray, factors: dict[str, np.ndarray], wanted: list[str], grid: bool) -> Results:
    """The wanted metrics that are defined, and why the rest are not. Rows must be in random order."""
    table = np.stack([levels(values) for values in factors.values()], axis=1)
    varying = (table[halves(len(table))[0]] != table[:1]).any(0)
    names, table = [name for name, keep in zip(factors, varying, strict=True) if keep], table[:, varying]
    scores: Results = {}
    skipped, enough = {}, IMAGES_A_LEVEL * (int(table.max(initial=0)) + 1)
    too_few = f"it needs {IMAGES_A_LEVEL} images a level or bin of a factor, so {enough:,}, and has {len(codes):,}"
    for name in wanted:
        if len(codes) < LEAST_IMAGES or not names:
            skipped[name] = f"it needs at least {LEAST_IMAGES} images, and a factor that varies among them"
        elif name in ("z-diff", "factor") and not (grid and len(names) > 1):
            skipped[name] = "it holds one factor fixed while the others vary freely, which needs a full grid of factors"
        elif name != "sap" and len(codes) < enough:
            skipped[name] = too_few
        elif len(codes) < enough:
            skipped["sap (discrete)"] = too_few
            scores["sap_continuous"] = {"value": sap_continuous(codes, table), "variant": VARIANTS["sap_continuous"]}
        else:
            found = METRICS[name](codes, table)
            scores |= {key: {"value": value, "variant": VARIANTS[key]} for key, value in found.items()}
    return {"images": len(codes), "factors": names, "scores": scores, "skipped": skipped}
