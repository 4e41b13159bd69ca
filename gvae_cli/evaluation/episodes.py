"""Draws few-shot episodes, as [episodes, ways, shots + queries] indices into a list of images."""

import random
from dataclasses import dataclass

import numpy as np
import torch
from torch.utils.data import TensorDataset

from gvae_cli.core import UserError
from gvae_cli.data.batches import by_class
from gvae_cli.data.dataset import Dataset

QUERIES = 15


@dataclass(frozen=True)
class Pool:
    """The held-out images of a data set, each in every quarter-turn that counts as a class of its own."""

    data: Dataset
    rows: np.ndarray
    labels: np.ndarray
    classes: list[str]
    turns: int

    @classmethod
    def of(cls, data: Dataset) -> "Pool":
        if (column := data.class_column) is None:
            raise UserError(f"'{data.name}' has no classes. Put the images in a folder for each class.")
        rows = data.splits[data.held_out]
        rows = rows[~np.isnan(column.values[rows])]
        present, labels = np.unique(column.values[rows], return_inverse=True)
        return cls(data, rows, labels, [column.classes[int(i)] for i in present], min(data.turns, 4))

    def smaller_than(self, size: int) -> list[str]:
        return [name for name, count in zip(self.classes, np.bincount(self.labels), strict=True) if count < size]

    def groups(self, ways: int, shots: int, queries: int, turns: int) -> list[np.ndarray]:
        """The classes that are large enough, or what would fit if too few are. No `queries` is as many as shots."""
        every, needed = by_class(self.labels, np.arange(len(self.rows))), shots + (queries or shots)
        large = [group for group in every if len(group) >= needed]
        if ways > (fit := len(large) * turns):
            sizes = sorted((len(group) for group in every * turns), reverse=True)
            size = sizes[ways - 1] if ways <= len(sizes) else 0
            most = size - queries if queries else size // 2
            offers = [f"with {shots} shots, at most {fit} ways fit"] * (fit > 1)
            offers += [f"with {ways} ways, at most {most} shots fit"] * (most > 0)
            cause = (
                f"{ways} ways need as many classes, and '{self.data.name}' has {fit} to score"
                if fit == len(sizes)
                else f"{ways} ways and {shots} shots need classes of {needed} images, and {fit} of the "
                f"{len(sizes)} scored classes of '{self.data.name}' have so many"
            )
            raise UserError(f"{cause}. {'; '.join(offers).capitalize() or 'Add classes, or images'}.")
        return [group + turn * len(self.rows) for turn in range(turns) for group in large]


def draw(pool: Pool, ways: int, shots: int, count: int, seed: int) -> np.ndarray:
    """Up to 15 queries a class: as many as the smallest class can spare."""
    groups = pool.groups(ways, shots, 1, pool.turns)
    drawn = min(shots + QUERIES, *map(len, groups))
    generator = np.random.default_rng([seed, ways, shots])
    chosen = (generator.choice(len(groups), ways, replace=False) for _ in range(count))
    return np.array([[generator.permutation(groups[i])[:drawn] for i in classes] for classes in chosen])


def require_learn2learn() -> None:
    try:
        import learn2learn  # noqa: F401
    except ImportError as error:
        raise UserError(
            "--protocol learn2learn needs the learn2learn package. Its release does not build on this Python "
            "as it stands; in a checkout of gvae, run: make learn2learn"
        ) from error


def draw_with_learn2learn(pool: Pool, ways: int, shots: int, count: int, seed: int) -> np.ndarray:
    """As in its Omniglot benchmark: as many queries as shots, and one quarter-turn for a whole task."""
    from learn2learn.data import MetaDataset, Taskset, transforms

    usable = np.concatenate(pool.groups(ways, shots, 0, 1))
    indices = MetaDataset(TensorDataset(torch.from_numpy(usable), torch.from_numpy(pool.labels[usable])))
    steps = [transforms.FusedNWaysKShots(indices, ways, 2 * shots), transforms.LoadData(indices)]
    tasks = Taskset(indices, [*steps, transforms.ConsecutiveLabels(indices)])
    state = random.getstate()
    random.seed(seed)  # learn2learn draws from Python's global generator.
    try:
        turned = [tasks.sample()[0].numpy() + random.randrange(pool.turns) * len(pool.rows) for _ in range(count)]
    finally:
        random.setstate(state)
    return np.stack(turned).reshape(count, ways, 2 * shots)
