"""Whether an attribute can still be read once its own latents are taken away."""

import numpy as np

from gvae_cli.core import Attribute, Dial, Results
from gvae_cli.data.dataset import Column, Dataset
from gvae_cli.evaluation.probes import readable, usable

MOST_CLASSES = 32


def as_inputs(column: Column, rows: np.ndarray) -> np.ndarray:
    values = column.values[rows, None]
    if column.classes:
        return values == np.arange(len(column.classes))
    missing = np.isnan(values)
    return np.hstack([np.where(missing, 0 if missing.all() else np.nanmean(values), values), missing])


def leakage(
    dial: Dial, attribute: Attribute, data: Dataset, rows: np.ndarray, latents: dict[str, np.ndarray]
) -> Results | None:
    """`latents` holds [len(rows), D] arrays by name, such as the means and a sample. None if it can't be measured."""
    labels, continuous = data.labels(attribute), attribute.kind == "continuous"
    if labels is None or not (keep := usable(labels[rows], continuous)).any():
        return None
    labels = labels[rows][keep]
    others = {name: np.delete(z[keep], dial.slots, axis=1) for name, z in latents.items()}
    if not all(z.size for z in others.values()):
        return None
    result: Results = {
        "measure": "R²" if continuous else "balanced accuracy",
        "probes": "linear: logistic or least-squares regression; nonlinear: gradient-boosted trees; 3-fold",
        "images": len(labels),
        "chance": 0.0 if continuous else 1 / len(np.unique(labels)),
    }
    result |= {name: readable(z, labels, continuous) for name, z in others.items()}
    columns = {
        name: each for name, each in data.columns.items() if name != dial.name and len(each.classes) <= MOST_CLASSES
    }
    if columns:
        inputs = np.hstack([as_inputs(column, rows[keep]) for column in columns.values()]).astype(float)
        result["other_labels"] = readable(inputs, labels, continuous) | {"names": list(columns)}
    return result
