"""Fresh classifiers on latents. None of them took part in training."""

import warnings

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

FOLDS = 3


def classification_errors(
    train: tuple[np.ndarray, np.ndarray], test: tuple[np.ndarray, np.ndarray]
) -> dict[str, float]:
    """Tables 2 and 3: fit on (latents, labels) of training images, and score on held-out ones."""
    epochs = int(np.clip(1_000_000 // len(train[0]), 15, 500))
    mlp = MLPClassifier(
        (256,), alpha=0.03, batch_size=min(512, len(train[0])), learning_rate_init=3e-3, max_iter=epochs, random_state=0
    )
    probes = {"linear": LogisticRegression(max_iter=1000, tol=3e-4), "nonlinear": mlp}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Stochastic Optimizer: Maximum iterations")  # Its epochs are a budget.
        return {
            name: 1 - float(make_pipeline(StandardScaler(), probe).fit(*train).score(*test))
            for name, probe in probes.items()
        }


def usable(labels: np.ndarray, subjects: np.ndarray, continuous: bool) -> np.ndarray:
    """The rows that cross-validation can use: none, if there are too few."""
    known = ~np.isnan(labels)
    if not continuous:
        known &= np.isin(labels, [each for each in np.unique(labels) if len(set(subjects[labels == each])) >= FOLDS])
    enough = known.sum() >= 4 * FOLDS and len(set(subjects[known])) >= FOLDS
    return known & (enough and len(np.unique(labels[known])) > 1)


def predictions(
    inputs: np.ndarray, labels: np.ndarray, subjects: np.ndarray, continuous: bool
) -> dict[str, np.ndarray]:
    """What each probe says of each label, having learned from other subjects alone.

    Both probes ignore an input's scale, so an attribute can't hide in a latent with a tiny range.
    """
    trees = {"min_samples_leaf": int(np.clip(len(labels) // 20, 2, 20)), "random_state": 0}
    if continuous:
        linear, nonlinear = LinearRegression(), HistGradientBoostingRegressor(**trees)
    else:
        linear = LogisticRegression(max_iter=1000, class_weight="balanced")
        nonlinear = HistGradientBoostingClassifier(class_weight="balanced", **trees)
    # Subjects are dealt to the folds in the order of their labels, so each fold has its share of every class.
    order = np.argsort(np.bincount(subjects, labels) / np.bincount(subjects), kind="stable")
    folds = PredefinedSplit(np.argsort(order)[subjects] % FOLDS)
    return {
        name: cross_val_predict(probe, inputs, labels, cv=folds)
        for name, probe in {"linear": make_pipeline(StandardScaler(), linear), "nonlinear": nonlinear}.items()
    }
