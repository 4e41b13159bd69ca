"""One label for each example."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gvae_cli.core import Attribute, UserError
from gvae_cli.data.words import meaning, natural


@dataclass(frozen=True)
class Column:
    """A label for each example: a class's index, or a value; NaN is unlabelled."""

    values: np.ndarray
    classes: tuple[str, ...] = ()
    unit: str = ""
    answers: tuple[str, ...] = ()
    """As in `Attribute`."""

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

    def in_other_unit_than(self, unit: str) -> bool:
        """Where either names none, they agree."""
        return bool(unit and self.unit) and self.unit.casefold() != unit.casefold()

    def names(self) -> list[str | None]:
        return [None if np.isnan(each) else self.classes[int(each)] for each in self.values.tolist()]

    def as_classes(self) -> "Column":
        return self if self.classes else Column.of_names([None if np.isnan(v) else f"{v:.15g}" for v in self.values])

    def respelled(self, classes: Sequence[str]) -> "Column":
        """With each class that means one of `classes` spelled as that is: `Cat` as `cat`, or `1` as `true`."""
        is_truth = tuple(classes) == ("false", "true")
        meanings = [meaning(name) for name in classes]
        counts, own, theirs = Counter(meanings), set(self.classes), set(classes)
        usual = {
            key: name
            for key, name in zip(meanings, classes, strict=True)
            if counts[key] == 1 and (is_truth or name not in own)
        }
        if is_truth and 0 not in map(meaning, self.classes):
            usual[-1] = "false"
        if not (
            changed := {
                name: usual[meaning(name)] for name in self.classes if name not in theirs and meaning(name) in usual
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
            raise UserError(f"Attribute '{name}' has {found} among the training examples; a dial needs two values.")
        if not self.classes:
            spread = {"mean": values.mean(), "std": values.std(), "span": (present[0], present[-1])}
            return Attribute(name=name, kind="continuous", labelled=len(values), unit=self.unit, **spread)
        classes = tuple(self.classes[int(i)] for i in present)
        kind = Column(values, classes).kind
        return Attribute(
            name=name, kind=kind, classes=classes, counts=counts.tolist(), labelled=len(values), answers=self.answers
        )
