"""The metrics that end a run: the ELBO, the reconstruction error and each dial's reading, beside trivial baselines."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from gvae_cli.core import Attribute, Dial, Results
from gvae_cli.core.gaps import squared_errors
from gvae_cli.data.batches import Batches
from gvae_cli.data.config import DataConfig
from gvae_cli.data.dataset import Dataset
from gvae_cli.evaluation import bootstrap
from gvae_cli.model.trained import Trained

MOST_IMAGES, TRAINING_IMAGES = 10_000, 1000
ACTIVE_VARIANCE = 0.01


def bound(trained: Trained, data: Dataset, split: str, most: int = MOST_IMAGES) -> Results:
    """The negative ELBO (Eq. 1, one draw an image) and its parts, in nats an image, whatever the objective."""
    sums: dict[str, float] = defaultdict(float)
    count, means, errors, network, spec = 0, [], [], trained.network, trained.header.data
    batches = Batches(data, spec, DataConfig(), trained.device, room=0)
    with trained.seeded(0):
        for batch in batches.once(data, split, most, min(500, max(4, 2**18 // (spec.set_size * spec.values)))):
            (terms, step), images = network.elbo_terms(batch), batch.x.flatten(0, 1)
            for name, value in terms.items():
                sums[name] += len(images) * float(value)
                sums["neg_elbo"] += len(images) * float(value)
            rebuilt = network.rebuilt(batch, network.exported(step.posterior).mean)
            errors.append(squared_errors(rebuilt, images).cpu())
            count += len(images)
            means.append(step.posterior.mean.cpu())
    if not count:
        return {"images": 0}
    active = int((torch.cat(means).var(0, correction=0) > ACTIVE_VARIANCE).sum())
    metrics = {name: total / count for name, total in sums.items() if network.objective.variational}
    metrics["squared_error"] = float((each := torch.cat(errors).double().numpy()).mean())
    if split == data.held_out and spec.set_size == 1:
        metrics |= bootstrap.Bootstrap(data, data.pick(split, most)).estimate("squared_error", bootstrap.mean(each))
    return {"images": count} | metrics | {"active_latents": active}


def read_dial(dial: Dial, means: np.ndarray) -> np.ndarray:
    """What a dial's slots alone say of each image: [N, D] → class indices or values, [N]."""
    return dial.read(torch.from_numpy(means[:, dial.slots])).numpy()


def agreement(said: np.ndarray, labels: np.ndarray, continuous: bool) -> dict[str, float]:
    statistics = {"accuracy": bootstrap.mean(said == labels)}
    if continuous:
        statistics = {"r2": bootstrap.r2(said, labels)} if labels.var() else {}
    elif len(np.unique(labels)) > 1:
        statistics["balanced_accuracy"] = bootstrap.balanced_mean(said == labels, labels)
    return {name: float(statistic(np.ones((1, len(labels))))[0]) for name, statistic in statistics.items()}


def calibration(dial: Dial, slots: torch.Tensor, labels: np.ndarray) -> dict[str, float]:
    """How often `predict` is right, beside how often it expects to be."""
    if not dial.odds:
        return {}
    sure, said = dial.probabilities(slots).max(1)
    return {"predicted": float((said.numpy() == labels).mean()), "expected": float(sure.mean())}


def labelled_dials(dials: Sequence[Dial]) -> list[Dial]:
    """The dials whose value can be compared with a label."""
    return [dial for dial in dials if dial.attribute and dial.kind != "embedding"]


def labels_for(
    trained: Trained, data: Dataset, split: str, most: int
) -> Iterator[tuple[Dial, Attribute, np.ndarray, np.ndarray]]:
    """Each dial that the split has labels for, with its attribute, up to `most` rows, and their labels."""
    attributes, every = {each.name: each for each in trained.header.data.attributes}, data.pick(split, len(data.store))
    for dial in labelled_dials(trained.dials):
        labels = data.labels(attribute := attributes[dial.name])
        if labels is not None and len(rows := every[~np.isnan(labels[every])][:most]):
            yield dial, attribute, rows, labels[rows]


def dial_readings(
    trained: Trained, data: Dataset, split: str, most: int = MOST_IMAGES
) -> Iterator[tuple[Dial, np.ndarray, torch.Tensor, np.ndarray]]:
    """Each dial that the split has labels for, with those rows, their slots, and their labels."""
    if found := list(labels_for(trained, data, split, most)):
        every = np.unique(np.concatenate([rows for _, _, rows, _ in found]))
        means = trained.encode(data.chunks(every)).mean
        for dial, _, rows, labels in found:
            yield dial, rows, means[np.searchsorted(every, rows)][:, dial.slots], labels


def dial_scores(trained: Trained, data: Dataset, split: str, most: int = MOST_IMAGES) -> dict[str, dict[str, float]]:
    return {
        dial.name: agreement(dial.read(slots).numpy(), labels, not dial.classes) | calibration(dial, slots, labels)
        for dial, _, slots, labels in dial_readings(trained, data, split, most)
    }


def mean_image_error(data: Dataset, split: str) -> float:
    """The squared error of answering every example of a split with the mean of a sample of the training ones."""
    train, rows = data.pick("train", TRAINING_IMAGES), data.pick(split, MOST_IMAGES)
    total, count = torch.stack([torch.stack([x.nansum(0), (~x.isnan()).sum(0)]) for x in data.chunks(train)]).sum(0)
    mean = total / count.clamp(min=1)
    return sum(float(squared_errors(mean, chunk).sum()) for chunk in data.chunks(rows)) / len(rows)


def baseline(trained: Trained, data: Dataset, split: str) -> Results:
    """What needs no model: the mean image, and each attribute's commonest class or mean value in training."""
    if not (len(data.splits[split]) and len(data.splits["train"])):
        return {"dials": {}}
    dials = {}
    for dial, attribute, _, labels in labels_for(trained, data, split, MOST_IMAGES):
        guess = np.argmax(attribute.counts) if attribute.classes else attribute.mean
        dials[dial.name] = agreement(np.full(len(labels), guess), labels, not attribute.classes)
    return {"squared_error": mean_image_error(data, split), "dials": dials}


def metrics_on(trained: Trained, data: Dataset, split: str, most: int = MOST_IMAGES) -> Results:
    return bound(trained, data, split, most) | {"dials": dial_scores(trained, data, split, most)}


def held_out_metrics(trained: Trained, data: Dataset) -> Results:
    return metrics_on(trained, data, data.held_out) | {"baseline": baseline(trained, data, data.held_out)}


def side_by_side(trained: Trained, data: Dataset) -> Results:
    """The held-out metrics, with the same on training images and, where those are others, on validation images."""
    found = held_out_metrics(trained, data) | {"training": metrics_on(trained, data, "train", TRAINING_IMAGES)}
    if data.held_out != "validation" and len(data.splits["validation"]):
        found["validation"] = metrics_on(trained, data, "validation", TRAINING_IMAGES)
    return found
