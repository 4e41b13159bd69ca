"""Checks on the validation images whether mirroring or turning would harm training."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gvae_cli.core import Attribute, DataSpec
from gvae_cli.data.dataset import Dataset

SYMMETRIES: dict[str, Callable[[Tensor], Tensor]] = {
    "mirror": lambda x: x.flip(3),
    "flip": lambda x: x.flip(2),
    "turn": lambda x: x.rot90(1, (2, 3)),
}
TRAINING_IMAGES, CHANGED_IMAGES, VALIDATION_IMAGES, FEWEST = 800, 150, 300, 10
SIDE, MOST_CLASSES = 64, 32
TOLD_APART = 0.85
"""If a probe tells changed images from real ones this often, the change makes images that the data never has."""
SURE, KEPT = 2.5, 0.6
"""A probe reads a label if their correlation is so many standard errors, and must keep this share of it."""
Network = Callable[[Tensor], list[Tensor]]


def sample(data: Dataset, rows: np.ndarray) -> Tensor:
    size = [min(side, SIDE) for side in data.preprocess.shape[1:]]
    return torch.cat([F.adaptive_avg_pool2d(chunk, (size[0], size[1])) for chunk in data.chunks(rows)])


def features(x: Tensor, network: Network | None) -> Tensor:
    """[N, F]: the pixels and any network's feature maps, on coarse grids."""

    def of(chunk: Tensor) -> Tensor:
        maps = [(chunk, 12), *((each, side) for each in (network(chunk) if network else []) for side in (3, 1))]
        return torch.cat([F.adaptive_avg_pool2d(each, side).flatten(1) for each, side in maps], dim=1)

    return torch.cat([of(chunk) for chunk in x.split(64)])


def standardised(labels: np.ndarray, attribute: Attribute) -> np.ndarray:
    """[N] → [N, K], each column with mean 0 and variance 1 over the labelled rows: a value, or one for each class."""
    known, count = ~np.isnan(labels), len(attribute.classes)
    columns = (labels[:, None] == np.arange(count) if count else labels[:, None]).astype(np.float32)
    if known.any():
        columns = (columns - columns[known].mean(0)) / (columns[known].std(0) + 1e-30)
    return np.where(known[:, None], columns, 0)


def ridge(x: Tensor, y: Tensor) -> Tensor:
    """[N, F] standardised, [N, K] → weights, [F, K]."""
    return x.T @ torch.linalg.solve(x @ x.T + x.shape[1] * torch.eye(len(x)), y)


def correlations(said: Tensor, labels: Tensor) -> Tensor:
    """[N, K] each → [K]"""
    return F.cosine_similarity(said - said.mean(0), labels, dim=0)


def labelled_first(data: Dataset, split: str, most: int, attributes: Sequence[Attribute]) -> np.ndarray:
    rows = data.pick(split, len(data.store))
    missing = sum((np.isnan(data.columns[each.name].values[rows]) for each in attributes), np.zeros(len(rows)))
    return rows[np.argsort(missing, kind="stable")][:most]


def objections(names: Sequence[str], data: Dataset, spec: DataSpec, network: Network | None) -> dict[str, str]:
    """Each symmetry → the reason not to use it, or "" if there is none.

    A linear probe learns each attribute from training images as they are. It must read the changed validation images
    about as well as the real ones. If it can't read an attribute at all, nothing shows that the label would survive.
    """
    if not spec.is_image or len(data.splits["validation"]) < FEWEST:
        return dict.fromkeys(names, "there are too few validation images to check it")
    attributes = [each for each in spec.attributes if len(each.classes) <= MOST_CLASSES]
    train = labelled_first(data, "train", TRAINING_IMAGES, attributes)
    held = labelled_first(data, "validation", VALIDATION_IMAGES, attributes)
    x, x_held = sample(data, train), sample(data, held)
    spread, centre = torch.std_mean(raw := features(x, network), dim=0)
    spread = spread + 0.1 * spread.mean() + 1e-6

    def described(images: Tensor) -> Tensor:
        return (features(images, network) - centre) / spread

    known, real, probes = (raw - centre) / spread, described(x_held), {}
    for attribute in attributes:
        labels = data.columns[attribute.name].numbered(attribute.classes).values
        y, y_held = (torch.from_numpy(standardised(labels[rows], attribute)) for rows in (train, held))
        probes[attribute.name] = ridge(known, y), y_held

    def objection(name: str) -> str:
        if name == "turn" and spec.shape[1] != spec.shape[2]:
            return "the images are not square"
        changed, few = described(SYMMETRIES[name](x_held)), described(SYMMETRIES[name](x[:CHANGED_IMAGES]))
        sides = torch.tensor([[1.0], [-1.0]]).repeat_interleave(len(few), 0)
        middle = (both := torch.cat([known[: len(few)], few])).mean(0)
        teller = ridge(both - middle, sides)
        told = torch.cat([(real - middle) @ teller > 0, (changed - middle) @ teller < 0])
        if told.float().mean() > TOLD_APART:
            return "it makes images unlike the real ones"
        if unchecked := [each.name for each in spec.attributes if each not in attributes]:
            return f"it can't be checked for {unchecked[0]}"
        for attribute, (weights, labels) in probes.items():
            before, after = correlations(real @ weights, labels), correlations(changed @ weights, labels)
            if not (read := before * len(labels) ** 0.5 > SURE).any():
                return f"it can't be checked for {attribute}"
            if (after < KEPT * before)[read].any():
                return f"it changes {attribute}"
        return ""

    return {name: objection(name) for name in names}
