"""A loaded data set: examples, labels and splits."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
import torch
from torch import Tensor

from gvae_cli.core import Attribute, Config, UserError
from gvae_cli.data.config import Preprocess
from gvae_cli.data.words import meaning, natural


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


def hashes_of(store: Store, quantised: bool) -> np.ndarray:
    """int64 [N]: each example as the model sees it. Images count in 8 bits, so that files and arrays agree."""
    found, step = bytearray(), max(1, 2**22 // store.take(torch.zeros(1, dtype=torch.long)).numel())
    for index in torch.arange(len(store)).split(step):
        x = store.take(index)
        x = (255 * x).round().to(torch.uint8) if quantised and x.is_floating_point() else x
        for example in x.contiguous().numpy():
            found += hashlib.sha256(example).digest()[:8]
    return np.frombuffer(found, "<i8")


def first_twins(hashes: np.ndarray) -> np.ndarray:
    """For each, the index of the first with the same hash."""
    _, first, which = np.unique(hashes, return_index=True, return_inverse=True)
    return first[which]


def rows_by_side(sides: Sequence[str | None]) -> dict[str, np.ndarray]:
    return {side: np.flatnonzero(np.array(sides, object) == side) for side in dict.fromkeys(sides) if side}


def digest(arrays: Iterable[np.ndarray]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(each.tobytes()).digest() for each in arrays)).hexdigest()


@dataclass(frozen=True)
class Column:
    """A label for each example: a class's index, or a value; NaN is unlabelled."""

    values: np.ndarray
    classes: tuple[str, ...] = ()

    @classmethod
    def of_names(cls, names: Sequence[str | None]) -> "Column":
        classes = sorted({name for name in names if name is not None}, key=lambda name: (natural(name), name))
        if all(isinstance(meaning(name), float) for name in classes):
            classes.sort(key=meaning)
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

    def names(self) -> list[str | None]:
        return [None if np.isnan(each) else self.classes[int(each)] for each in self.values.tolist()]

    def as_classes(self) -> "Column":
        return self if self.classes else Column.of_names([None if np.isnan(v) else f"{v:.15g}" for v in self.values])

    def respelled(self, classes: Sequence[str]) -> "Column":
        """With each class that means one of `classes` spelled as that is: `Cat` as `cat`, or `1` as `true`."""
        is_truth = tuple(classes) == ("false", "true")
        meanings = [meaning(name) for name in classes]
        usual = {
            key: name
            for key, name in zip(meanings, classes, strict=True)
            if meanings.count(key) == 1 and (is_truth or name not in self.classes)
        }
        if is_truth and 0 not in map(meaning, self.classes):
            usual[-1] = "false"
        if not (
            changed := {
                name: usual[meaning(name)] for name in self.classes if name not in classes and meaning(name) in usual
            }
        ):
            return self
        return Column.of_names([name and changed.get(name, name) for name in self.names()])

    def is_same_partition(self, other: "Column") -> bool:
        """Whether the two put the examples that both label into the same sets."""
        pairs = np.stack([self.values, other.values], axis=1)
        pairs = np.unique(pairs[~np.isnan(pairs).any(1)], axis=0)
        return len(pairs) > 1 and all(len(np.unique(each)) == len(pairs) for each in pairs.T)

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
    hashes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    """Equal for twins. They come from the contents, unless a reader has a quicker way."""
    from_folders: bool = False
    """Whether `class` is the name of an image's folder."""
    checked: bool = True
    """Whether the scored split is known to be free of the model's training examples."""
    trained_on: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    """The rows that a trained model is known to have met, and so are in no score."""

    def __post_init__(self) -> None:
        if len(self.hashes) != len(self.store):
            object.__setattr__(self, "hashes", hashes_of(self.store, quantised=len(self.preprocess.shape) == 3))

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

    def fingerprint(self, attributes: Iterable[Attribute] | None = None) -> "Fingerprint":
        """Its labels are those of the `attributes`, or else all."""
        labels: Iterable[np.ndarray | None] = (self.columns[name].values for name in sorted(self.columns))
        if attributes is not None:
            labels = map(self.labels, attributes)
        return Fingerprint(
            examples=digest([self.hashes]),
            split=digest(self.splits[split].astype(np.int64) for split in ("train", "validation", "test")),
            labels=digest(np.nan_to_num(each, nan=-np.inf) for each in labels if each is not None),
        )


class Fingerprint(Config):
    """Three hashes of a whole data set. They say nothing of any one example."""

    examples: str
    split: str
    labels: str
