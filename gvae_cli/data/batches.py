"""Training batches. Which examples a step sees depends on the seed and the step alone."""

import math
from collections.abc import Callable, Iterator
from itertools import zip_longest

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gvae_cli.core import Batch, DataSpec, UserError, pose_matrix, warp
from gvae_cli.core.errors import aloud, counted
from gvae_cli.data.config import Augment, DataConfig
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.stores import unit_range

NEAR = 20


class Shuffled:
    """Single examples. Each epoch has its own order and runs on into the next, so every batch is full."""

    def __init__(self, rows: np.ndarray, batch_size: int, seed: int) -> None:
        self.rows, self.batch_size, self.seed = rows, batch_size, seed
        self.epoch, self.order = -1, rows

    def __call__(self, step: int) -> np.ndarray:
        """[S, 1] indices"""
        epochs, places = np.divmod(step * self.batch_size + np.arange(self.batch_size), len(self.rows))
        chosen = np.empty_like(places)
        for epoch in range(epochs[0], epochs[-1] + 1):
            if epoch != self.epoch:
                self.epoch, self.order = (
                    epoch,
                    np.random.default_rng([self.seed, epoch]).permutation(self.rows),
                )
            chosen[epochs == epoch] = self.order[places[epochs == epoch]]
        return chosen[:, None]


def by_class(labels: np.ndarray, rows: np.ndarray, least: int = 1) -> list[np.ndarray]:
    """`rows` grouped by label, keeping the classes with at least `least` examples."""
    rows = rows[~np.isnan(labels[rows])]
    rows = rows[np.argsort(labels[rows], kind="stable")]
    groups = np.split(rows, np.flatnonzero(np.diff(labels[rows])) + 1)
    return [group for group in groups if len(group) >= least]


def class_groups(data: Dataset, spec: DataSpec, split: str, set_size: int) -> list[np.ndarray]:
    name = next((attribute.name for attribute in spec.attributes if attribute.classes), None)
    if name is None or name not in data.columns:
        raise UserError(
            f"This backbone works on sets of one class, and '{data.name}' has no classes. "
            "Put the images in a folder for each class."
        )
    return by_class(data.columns[name].values, data.splits[split], set_size)


class ClassSets:
    """Sets of different examples of one class, in runs of `neighbours` classes that are near in the order of names."""

    def __init__(self, groups: list[np.ndarray], batch_size: int, set_size: int, seed: int, neighbours: int) -> None:
        self.neighbours = neighbours
        if len(groups) < 2:
            raise UserError(
                f"Training on sets of {set_size} needs two classes with that many training images. "
                "Add images, or lower --opt backbone.set_size."
            )
        self.groups, self.batch_size, self.set_size, self.seed = groups, batch_size, set_size, seed

    def __call__(self, step: int) -> np.ndarray:
        """[S, K] indices"""
        random = np.random.default_rng([self.seed, step])
        count, run = len(self.groups), self.neighbours
        starts = np.resize(random.permutation(count), math.ceil(self.batch_size / run))
        near = random.random((len(starts), max(NEAR, run))).argsort(1)[:, :run] if run > 1 else 0
        classes = (starts[:, None] + near).flatten()[: self.batch_size] % count
        return np.stack([random.choice(self.groups[i], self.set_size, replace=False) for i in classes])


def sampler_for(
    data: Dataset, spec: DataSpec, batch_size: int, seed: int, neighbours: int
) -> Callable[[int], np.ndarray]:
    if spec.set_size == 1:
        return Shuffled(data.splits["train"], batch_size, seed)
    groups = class_groups(data, spec, "train", spec.set_size)
    if small := len(class_groups(data, spec, "train", 1)) - len(groups):
        aloud(f"Leaving out {counted(small, 'training class')} of under {spec.set_size} images, which make no set.")
    return ClassSets(groups, batch_size, spec.set_size, seed, neighbours)


def half_of(x: Tensor, changed: Tensor) -> Tensor:
    return torch.where(torch.rand(len(x), 1, 1, 1, device=x.device) < 0.5, changed, x)


def augmented(x: Tensor, limits: Augment) -> Tensor:
    """[N, C, H, W], each under its own random warp."""
    if limits.dilate:
        x = half_of(x, F.max_pool2d(F.pad(x, (0, 1, 0, 1)), 2, stride=1))
    if limits.binarise:
        x = torch.bernoulli(x)
    if limits.mirror:
        x = half_of(x, x.flip(-1))
    if limits.flip:
        x = half_of(x, x.flip(-2))
    if limits.turn:
        x = half_of(x, x.rot90(1, (2, 3)))
        x = x if limits.mirror and limits.flip else half_of(x, x.flip(2, 3))
    if limits.nudge:
        for axis in (2, 3):
            moves = torch.randint(-limits.nudge, limits.nudge + 1, (len(x), 1, 1, 1), device=x.device)
            places = torch.arange(x.shape[axis], device=x.device).view(-1, *(1,) * (3 - axis))
            x = x.gather(axis, (places + moves).clamp(0, x.shape[axis] - 1).expand_as(x))
    shift = 2 * limits.shift / x.shape[-1]
    most = {
        "x": shift,
        "y": shift,
        "rotation": math.radians(limits.rotation),
        "scale": limits.scale,
        "shear": limits.shear,
    }
    if not (any(most.values()) or limits.bend):
        return x
    draws = 2 * torch.rand(len(most), len(x), device=x.device) - 1
    pose = {name: limit * draw for (name, limit), draw in zip(most.items(), draws, strict=True)}
    bend = (
        (2 * torch.rand(len(x), 2, 5, 5, device=x.device) - 1) * (2 * limits.bend / x.shape[-1])
        if limits.bend
        else None
    )
    return warp(x, pose_matrix(pose), bend)


def turned(x: Tensor, turn: Tensor) -> Tensor:
    """Square sets, [S, K, C, H, H], each under the one of the square's eight symmetries that `turn` names."""
    turn = turn.view(-1, 1, 1, 1, 1)
    x = torch.where(turn & 1 > 0, x.transpose(-1, -2), x)
    x = torch.where(turn & 2 > 0, x.flip(-1), x)
    return torch.where(turn & 4 > 0, x.flip(-2), x)


class Batches:
    """Builds batches on a device, holding the data there when it fits in `room` bytes."""

    def __init__(self, data: Dataset, spec: DataSpec, config: DataConfig, device: torch.device, room: int) -> None:
        self.spec, self.config, self.device = spec, config, device
        resident = data.store.resident(device, room) if device.type != "cpu" else None
        self.is_resident = resident is not None
        self.store = data.store if resident is None else resident
        self.labels = {
            attribute.name: torch.tensor(labels, dtype=torch.float32, device=device)
            for attribute in spec.attributes
            if (labels := data.labels(attribute)) is not None
        }

    def fetch(self, index: Tensor) -> list[Tensor]:
        """What must go from the host to the device for [S, K] indices: they, and examples that are not there."""
        return [index] if self.is_resident else [index, self.store.take(index.flatten())]

    def assemble(self, index: Tensor, raw: Tensor | None) -> Batch:
        x = unit_range(self.store.take(index.flatten()) if raw is None else raw).unflatten(0, index.shape)
        return Batch(x, {name: labels[index[:, 0]] for name, labels in self.labels.items()})

    def plain(self, index: Tensor) -> Batch:
        """The examples at [S, K] indices on the host, as they are."""
        index, *raw = (each.to(self.device) for each in self.fetch(index))
        return self.assemble(index, raw[0] if raw else None)

    def training(self, index: Tensor, raw: Tensor | None = None) -> Batch:
        """From what `fetch` gave, once it is on the device."""
        batch = self.assemble(index, raw)
        if self.spec.is_image:
            batch.x = augmented(batch.x.flatten(0, 1), self.config.augment).view_as(batch.x)
        if self.spec.turns > 1 and index.shape[1] > 1:
            run = self.config.neighbours
            turns = torch.randint(self.spec.turns, (math.ceil(len(index) / run), 1), device=self.device)
            batch.turn = turns.expand(-1, run).flatten()[: len(index)]
            batch.x = turned(batch.x, batch.turn)
        return batch

    def once(self, data: Dataset, split: str, most: int, size: int) -> Iterator[Batch]:
        """Up to `most` examples of a split, once each and as they are, in batches of about `size` sets.

        Sets go round the classes, and no batch is longer than a round, so that it seldom has a class twice.
        """
        if (set_size := self.spec.set_size) == 1:
            sets = data.pick(split, most)[:, None]
        else:
            groups = class_groups(data, self.spec, split, set_size)
            whole = [group[: len(group) // set_size * set_size].reshape(-1, set_size) for group in groups]
            rounds = zip_longest(*(whole[i] for i in np.random.default_rng(0).permutation(len(whole))))
            sets = np.array([each for turn in rounds for each in turn if each is not None][: most // set_size])
            size = max(2, min(size, len(groups)))
        if len(sets):
            for index in np.array_split(sets, max(1, min(math.ceil(len(sets) / size), len(sets) // 2))):
                yield self.plain(torch.from_numpy(index))
