"""A loaded data set: examples, labels and splits."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from gvae_cli.core import Attribute
from gvae_cli.data.column import Column
from gvae_cli.data.config import Fingerprint, Preprocess
from gvae_cli.data.stores import Store, hashes_of, unit_range


def rows_by_side(sides: Sequence[str | None]) -> dict[str, np.ndarray]:
    return {side: np.flatnonzero(np.array(sides, object) == side) for side in dict.fromkeys(sides) if side}


def digest(arrays: Iterable[np.ndarray]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(each.tobytes()).digest() for each in arrays)).hexdigest()


@dataclass(frozen=True)
class Earlier:
    """What the models that a run started from had met, in training or in validation."""

    hashes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    subjects: tuple[str, ...] = ()
    rows: tuple[str, ...] = ()
    """The ids in a table of features."""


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
    earlier: Earlier = field(default_factory=Earlier)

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

    def fingerprint(self, attributes: Iterable[Attribute] | None = None) -> Fingerprint:
        """Its labels are those of the `attributes`, or else all."""
        labels: Iterable[np.ndarray | None] = (self.columns[name].values for name in sorted(self.columns))
        if attributes is not None:
            labels = map(self.labels, attributes)
        return Fingerprint(
            examples=digest([self.hashes]),
            split=digest(self.splits[split].astype(np.int64) for split in ("train", "validation", "test")),
            labels=digest(np.nan_to_num(each, nan=-np.inf) for each in labels if each is not None),
        )
