"""Fresh classifiers on latents. None of them took part in training."""

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.nn import functional as F

from gvae_cli.core.fitting import fit
from gvae_cli.evaluation.information import quantile_bins

FOLDS, MOST_BINS = 3, 255
HIDDEN, STEPS, BATCH = 256, 600, 512


def mlp_classes(inputs: np.ndarray, labels: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The classes of `others`, by one hidden layer. scikit-learn's takes four times as long."""
    classes, targets = np.unique(labels, return_inverse=True)
    x, y = torch.from_numpy(inputs).float(), torch.from_numpy(targets)
    with torch.random.fork_rng([]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        network = nn.Sequential(nn.Linear(x.shape[1], HIDDEN), nn.ReLU(inplace=True), nn.Linear(HIDDEN, len(classes)))
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
        batches = torch.randint(len(x), (STEPS, min(BATCH, len(x))))
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.03, total_steps=STEPS)
        fit(network, schedule, STEPS, lambda step: F.cross_entropy(network(x[batches[step]]), y[batches[step]]))
    return classes[network(torch.from_numpy(others).float()).argmax(1).numpy()]


def classification_errors(
    train: tuple[np.ndarray, np.ndarray], test: tuple[np.ndarray, np.ndarray]
) -> dict[str, float]:
    """Tables 2 and 3: fit on (latents, labels) of training images, and score on held-out ones."""
    scaler = StandardScaler().fit(train[0])
    inputs, others = scaler.transform(train[0]), scaler.transform(test[0])
    said = {
        "linear": LogisticRegression(max_iter=1000, tol=3e-4).fit(inputs, train[1]).predict(others),
        "nonlinear": mlp_classes(inputs, train[1], others),
    }
    return {name: float(np.mean(each != test[1])) for name, each in said.items()}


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
    # The trees would bin the inputs themselves, but under class weights that takes ten times as long as all else.
    binned = np.stack([quantile_bins(each, MOST_BINS) for each in inputs.T], axis=1)
    return {
        "linear": cross_val_predict(make_pipeline(StandardScaler(), linear), inputs, labels, cv=folds),
        "nonlinear": cross_val_predict(nonlinear, binned, labels, cv=folds),
    }
