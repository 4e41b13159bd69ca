"""Whether an attribute can still be read once its own latents are taken away."""

import numpy as np

from gvae_cli.core import Dial, Results
from gvae_cli.data.column import Column
from gvae_cli.data.dataset import Dataset
from gvae_cli.evaluation.bootstrap import Bootstrap, r2, subjects
from gvae_cli.evaluation.classifier import audited_attributes
from gvae_cli.evaluation.probes import predictions, usable
from gvae_cli.model.trained import Trained


def as_inputs(column: Column, rows: np.ndarray) -> np.ndarray:
    values = column.values[rows, None]
    if column.classes:
        return values == np.arange(len(column.classes))
    missing = np.isnan(values)
    return np.hstack([np.where(missing, 0 if missing.all() else np.nanmean(values), values), missing])


def leakage(
    trained: Trained, dial: Dial, data: Dataset, rows: np.ndarray, latents: dict[str, np.ndarray]
) -> Results | None:
    """`latents` holds [len(rows), D] arrays: `means`, and perhaps `samples`. None if it can't be measured."""
    attribute = next(each for each in trained.header.data.attributes if each.name == dial.name)
    labels, continuous = data.labels(attribute), attribute.kind == "continuous"
    if labels is None or len(dial.slots) == len(trained.names):
        return None
    if not (keep := usable(labels[rows], subjects(data, rows), continuous)).any():
        return None
    rows, labels = rows[keep], labels[rows][keep]
    draws = Bootstrap(data, rows)

    def read_from(inputs: np.ndarray) -> Results:
        found: Results = {}
        for probe, said in predictions(inputs, labels, draws.whose, continuous).items():
            found |= (
                draws.estimate(probe, r2(said, labels)) if continuous else draws.share(probe, said == labels, labels)
            )
        return found

    result: Results = {
        "measure": "R²" if continuous else "balanced accuracy",
        "probes": "linear: logistic or least-squares regression; nonlinear: gradient-boosted trees; 3-fold",
        "images": len(labels),
        "chance": 0.0 if continuous else 1 / len(np.unique(labels)),
    }
    result |= {name: read_from(np.delete(z[keep], dial.slots, axis=1)) for name, z in latents.items()}
    if len(dial.slots) < trained.guided < len(trained.names):
        result["unguided"] = read_from(latents["means"][keep, trained.guided :])
    if names := [each.name for each in audited_attributes(trained, data) if each.name != dial.name]:
        inputs = np.hstack([as_inputs(data.columns[name], rows) for name in names]).astype(float)
        result["other_labels"] = read_from(inputs) | {"names": names}
    return result
