"""A loaded data set: examples, labels and splits."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Protocol

import numpy as np
import torch
from torch import Tensor

from gvae_cli.core import Attribute, Config, UserError
from gvae_cli.data.config import Preprocess


class Store(Protocol):
    """Examples by index, as uint8 or as floats in 0..1."""

    def __len__(self) -> int: ...

    def take(self, index: Tensor) -> Tensor: ...

    def resident(self, device: torch.device, room: int) -> "Store | None":
        """The same examples held on `device`, if they fit in `room` bytes."""


class ArrayStore:
    """Examples in an array, which may be memory-mapped."""

    def __init__(self, array: np.ndarray | Tensor) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def take(self, index: Tensor) -> Tensor:
        if isinstance(self.array, Tensor):
            return self.array[index]
        return torch.from_numpy(self.array[index.numpy()])

    def resident(self, device: torch.device, room: int) -> Store | None:
        if self.array.nbytes > room:
            return None
        return ArrayStore(torch.asarray(self.array, device=device, copy=True))


def unit_range(x: Tensor) -> Tensor:
    return x.float() / 255 if x.dtype == torch.uint8 else x.float()


def natural(name: str) -> list[str | int]:
    """A sort key that puts img2 before img10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]{1,18})", name))]


@dataclass(frozen=True)
class Column:
    """A label for each example: a class's index, or a value; NaN is unlabelled."""

    values: np.ndarray
    classes: tuple[str, ...] = ()

    @classmethod
    def of_names(cls, names: Sequence[str | None]) -> "Column":
        classes = sorted({name for name in names if name is not None}, key=natural)
        index: dict[str | None, int] = {name: i for i, name in enumerate(classes)}
        return cls(np.array([index.get(name, np.nan) for name in names], np.float64), tuple(classes))

    @property
    def kind(self) -> Literal["binary", "categorical", "continuous"]:
        return "continuous" if not self.classes else "binary" if len(self.classes) == 2 else "categorical"

    def numbered(self, classes: Iterable[str]) -> "Column":
        """The same labels as indices into `classes`; any other class becomes unlabelled."""
        if not self.classes:
            return self
        index = {name: i for i, name in enumerate(classes)}
        table = np.array([*(index.get(name, np.nan) for name in self.classes), np.nan])
        return Column(table[np.nan_to_num(self.values, nan=-1).astype(int)], tuple(index))

    @property
    def is_names(self) -> bool:
        """Whether most examples have a class to themselves, as with file names, ids and notes."""
        return len(self.classes) > max(10, np.count_nonzero(~np.isnan(self.values)) / 2)

    def varies(self, rows: np.ndarray) -> bool:
        values = self.values[rows]
        return len(np.unique(values[~np.isnan(values)])) > 1

    def describe(self, name: str, rows: np.ndarray) -> Attribute:
        """The attribute as `rows` show it. Classes that they lack are left out."""
        values = self.values[rows].astype(np.float64)
        values = values[~np.isnan(values)]
        present, counts = np.unique(values, return_counts=True)
        if len(present) < 2:
            found = "only one value" if len(present) else "no labels"
            raise UserError(f"Attribute '{name}' has {found} among the training images; a dial needs two values.")
        if not self.classes:
            spread = {"mean": values.mean(), "std": values.std(), "span": (present[0], present[-1])}
            return Attribute(name=name, kind="continuous", labelled=len(values), **spread)
        classes = tuple(self.classes[int(i)] for i in present)
        kind = Column(values, classes).kind
        return Attribute(name=name, kind=kind, classes=classes, counts=counts.tolist(), labelled=len(values))


@dataclass(frozen=True)
class Dataset:
    name: str
    """A named set's name, or a file's or folder's name without its path."""
    store: Store
    preprocess: Preprocess
    columns: dict[str, Column] = field(default_factory=dict)
    default_attrs: tuple[str, ...] = ()
    ids: Sequence[str] | None = None
    """Relative file names; without them, an example's id is its index."""
    splits: dict[str, np.ndarray] = field(default_factory=dict)
    """`train`, `validation`, `test` and `all` → sorted indices."""
    held_out: str = "test"
    """The split that is scored."""
    factors: dict[str, np.ndarray] = field(default_factory=dict)
    """The index of each factor that generated each image, where that is known."""
    groups: Column | None = None
    """Whose each example is, where one subject must stay on one side of a split."""
    turns: int = 1
    measures: dict[str, Callable[[Tensor], Tensor]] = field(default_factory=dict)
    """For labels that were computed from the pixels, the function from images to labels."""

    @property
    def class_name(self) -> str | None:
        """The attribute that says what class an image is."""
        return next((name for name in self.default_attrs if self.columns[name].classes), None)

    @property
    def class_column(self) -> Column | None:
        return None if self.class_name is None else self.columns[self.class_name]

    def classes_in(self, split: str) -> tuple[str, ...]:
        if (column := self.class_column) is None:
            return ()
        return tuple(column.classes[int(i)] for i in np.unique(column.values[self.splits[split]]) if not np.isnan(i))

    def examples(self, rows: np.ndarray) -> Tensor:
        """[N] indices → [N, *shape] in 0..1."""
        return unit_range(self.store.take(torch.as_tensor(rows, dtype=torch.long)))

    def chunks(self, rows: np.ndarray) -> Iterator[Tensor]:
        size = int(np.clip(2**19 // np.prod(self.preprocess.shape), 8, 512))
        return (self.examples(rows[start : start + size]) for start in range(0, len(rows), size))

    def ids_of(self, rows: np.ndarray) -> list[str]:
        return [str(row) if self.ids is None else self.ids[row] for row in rows]

    def labels(self, attribute: Attribute) -> np.ndarray | None:
        """This data's labels in the numbering of a model's attribute, if it has that attribute."""
        column = self.columns.get(attribute.name)
        if column is None or bool(column.classes) != bool(attribute.classes):
            return None
        return column.numbered(attribute.classes).values

    def pick(self, split: str, most: int, seed: int = 0) -> np.ndarray:
        """Up to `most` rows of a split, in a seeded random order."""
        return np.random.default_rng(seed).permutation(self.splits[split])[:most]

    def training_sample(self, most: int) -> Tensor:
        """Up to `most` training examples. Setting some aside for validation replaces just those, and not them all."""
        train = self.splits["train"]
        pool = np.union1d(train, self.splits["validation"]) if self.held_out == "test" else train
        order = np.random.default_rng(0).permutation(pool)
        return self.examples(order[np.isin(order, train)][:most])

    @cached_property
    def fingerprint(self) -> "Fingerprint":
        def digest(arrays: Iterable[np.ndarray]) -> str:
            return hashlib.sha256(b"".join(hashlib.sha256(each.tobytes()).digest() for each in arrays)).hexdigest()

        spread = np.unique(np.linspace(0, len(self.store) - 1, 1000).astype(np.int64))
        return Fingerprint(
            examples=digest([spread, *((255 * chunk).round().short().numpy() for chunk in self.chunks(spread))]),
            split=digest([self.splits["train"].astype(np.int64)]),
            labels=digest(self.columns[name].values for name in sorted(self.columns)),
        )


class Fingerprint(Config):
    """Hashes that tell a model's own data from other data, wherever it has moved to."""

    examples: str
    """Of their number, and of up to a thousand of them."""
    split: str
    labels: str
