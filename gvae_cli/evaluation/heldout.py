"""The figures that end a run: the bound, and how well each dial reads its attribute on held-out images."""

from collections import defaultdict

import numpy as np
import torch

from gvae_cli.core import Dial, Settings, Step
from gvae_cli.data.batches import Batches
from gvae_cli.data.config import DataConfig
from gvae_cli.data.dataset import Dataset
from gvae_cli.engine.trained import Trained

MOST_IMAGES = 10_000
ACTIVE_VARIANCE = 0.01


def bound(trained: Trained, data: Dataset) -> Settings:
    """The negative ELBO (Eq. 1, one draw an image) and its parts, in nats an image, whatever the objective."""
    sums: dict[str, float] = defaultdict(float)
    count, means, objective = 0, [], trained.model.objective
    batches = Batches(data, trained.header.data, DataConfig(), trained.device, room=0)
    with trained.seeded(0):
        for batch in batches.held_out(data, MOST_IMAGES):
            posterior = trained.backbone.encode(batch.x)
            step = Step(batch, posterior, objective.draw(posterior), torch.ones((), device=trained.device))
            images = batch.x.flatten(0, 1)
            for name, value in (trained.model.backbone_losses(step) | {"kl": objective.kl(step)}).items():
                sums[name] += len(images) * float(value)
                sums["neg_elbo"] += len(images) * float(value)
            rebuilt = trained.model.decode(trained.model.encode(images).mean)
            sums["squared_error"] += float((rebuilt - images).square().sum()) / trained.header.data.values
            count += len(images)
            means.append(posterior.mean.cpu())
    if not count:
        return {"images": 0}
    active = int((torch.cat(means).var(0, correction=0) > ACTIVE_VARIANCE).sum())
    figures = {name: total / count for name, total in sums.items()}
    if not objective.variational:
        figures = {"squared_error": figures["squared_error"]}
    return {"images": count} | figures | {"active_latents": active}


def read_dial(dial: Dial, means: np.ndarray) -> np.ndarray:
    """What a dial's slots alone say of each image: [N, D] → class indices or values, [N]."""
    z = means[:, dial.slots]
    if dial.kind == "linear":
        return dial.offset + dial.unit * z[:, 0]
    return z.argmax(1) if len(dial.slots) > 1 else (z[:, 0] > (dial.on + dial.off) / 2).astype(int)


def agreement(said: np.ndarray, labels: np.ndarray, continuous: bool) -> dict[str, float]:
    if continuous:
        return {"r2": float(1 - np.mean((said - labels) ** 2) / labels.var())} if labels.var() else {}
    recalls = [np.mean(said[labels == label] == label) for label in np.unique(labels)]
    return {"accuracy": float(np.mean(said == labels)), "balanced_accuracy": float(np.mean(recalls))}


def dial_scores(trained: Trained, data: Dataset) -> dict[str, dict[str, float]]:
    scores = {}
    attributes = {attribute.name: attribute for attribute in trained.header.data.attributes}
    for dial in trained.dials:
        if dial.attribute and dial.kind != "embedding" and (labels := data.labels(attributes[dial.name])) is not None:
            rows = data.pick("test", len(labels))
            if len(rows := rows[~np.isnan(labels[rows])][:MOST_IMAGES]):
                means = trained.encode(data.chunks(rows)).mean.numpy()
                scores[dial.name] = agreement(read_dial(dial, means), labels[rows], dial.kind == "linear")
    return scores


def held_out(trained: Trained, data: Dataset) -> Settings:
    return bound(trained, data) | {"dials": dial_scores(trained, data)}
