"""Finds a model's training examples among other data, by their contents, and keeps them out of every score."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gvae_cli.core.errors import UserError, aloud, counted
from gvae_cli.data.column import Column
from gvae_cli.data.config import DataConfig
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.names import stem
from gvae_cli.data.splits import with_splits

SAME_DATA = 0.25
"""Data elsewhere is a copy if it has all the same names, and this share of the same contents under them."""


def every_id(data: Dataset) -> list[str]:
    return data.ids_of(np.arange(len(data.store)))


def row_names(data: Dataset, rows: np.ndarray) -> list[str]:
    """In a table, an id is the same patient or sample after any correction. One that only counts says nothing."""
    if not (data.preprocess.features and data.ids):
        return []
    counts = all(each.isdecimal() and int(each[:18]) <= 2 * len(data.ids) for each in data.ids)
    return [] if counts else data.ids_of(rows)


def among(data: Dataset, record: Dataset, *splits: str) -> np.ndarray:
    """Whether each example was in one of the record's splits. What earlier models met counts as training."""
    hashes = [record.hashes[record.splits[split]] for split in splits] + [record.earlier.hashes] * ("train" in splits)
    found = np.isin(data.hashes, np.concatenate(hashes))
    names = {name for split in splits for name in row_names(record, record.splits[split])}
    names.update(record.earlier.rows * ("train" in splits))
    return found | np.array([each in names for each in data.ids]) if names and data.ids else found


def sources(data: Dataset, record: Dataset) -> np.ndarray:
    """Each example's row in the record, or −1. Of several twins, it is the one of the same name."""
    by_contents = {key: row for row, key in reversed(list(enumerate(record.hashes.tolist())))}
    by_both = {key: row for row, key in enumerate(zip(every_id(record), record.hashes.tolist(), strict=True))}
    keys = zip(every_id(data), data.hashes.tolist(), strict=True)
    return np.array([by_both.get(key, by_contents.get(key[1], -1)) for key in keys])


def is_renamed(data: Dataset, record: Dataset) -> bool:
    rows = sources(data, record)
    return data.ids_of(np.flatnonzero(rows >= 0)) != record.ids_of(rows[rows >= 0])


def require_unaltered(data: Dataset, record: Dataset, same_place: bool) -> None:
    """A changed training image is neither that image nor a new one. Names show it where this is the same data."""
    names, old = (
        list(map(stem, every_id(data))),
        dict(zip(map(stem, every_id(record)), record.hashes.tolist(), strict=True)),
    )
    kept = np.mean([old.get(name) == key for name, key in zip(names, data.hashes.tolist(), strict=True)])
    new = np.flatnonzero(~np.isin(data.hashes, record.hashes))
    altered = [row for row in new if names[row] in old]
    if altered and (same_place or (set(names) == old.keys() and kept > SAME_DATA)):
        raise UserError(
            f"'{data.name}' has changed since the model was trained: {counted(len(altered), 'example')}, such as "
            f"{data.ids_of(np.array(altered[:1]))[0]}, kept a name but not the contents. Restore them, or give --data "
            "a file or folder of new examples alone."
        )


def with_recorded_labels(data: Dataset, record: Dataset) -> Dataset:
    """The labels and subjects that known examples had in training, whatever they are called now."""
    if ((rows := sources(data, record)) < 0).all():
        return data

    def recalled(column: Column, own: Column | None = None) -> Column:
        found = Column(np.where(rows < 0, np.nan, column.values[rows]), column.classes)
        if own is None or bool(own.classes) != bool(found.classes):
            return found
        if not found.classes:
            return Column(np.where(rows < 0, own.values, found.values))
        own = own.respelled(found.classes)
        # An image that was moved to another of the same classes was relabelled. A renamed folder says nothing new.
        pairs = zip(own.names(), found.names(), strict=True)
        return Column.of_names([new if new in found.classes else old or new for new, old in pairs])

    columns = data.columns | {name: recalled(each, data.columns.get(name)) for name, each in record.columns.items()}
    attrs = tuple(dict.fromkeys([*record.default_attrs, *data.default_attrs]))
    return replace(
        data, columns=columns, default_attrs=attrs, groups=data.groups or (record.groups and recalled(record.groups))
    )


def of_trained_subjects(data: Dataset, record: Dataset, splits: tuple[str, ...]) -> np.ndarray:
    """A subject is known by its name, or by any of its images."""
    if data.groups is None or record.groups is None:
        return np.zeros(len(data.store), bool)
    trained = pd.Series(record.groups.names()).iloc[np.concatenate([record.splits[split] for split in splits])]
    known = sorted({*trained.dropna(), *record.earlier.subjects * ("train" in splits)})
    named = pd.Series(data.groups.respelled([*{*record.groups.classes, *known}]).names()).isin(known).to_numpy()
    shown = among(data, record, *splits) & ~np.isin(data.hashes, shared_by_subjects(record))
    return named | np.isin(data.groups.values, data.groups.values[shown])


def shared_by_subjects(record: Dataset) -> np.ndarray:
    """The hashes of twins, such as blank frames, that say nothing of whose an image is."""
    assert record.groups is not None
    subjects = pd.Series(record.groups.values).groupby(record.hashes).nunique()
    return subjects.index[subjects > 1].to_numpy()


def halved(data: Dataset, config: DataConfig, met: np.ndarray) -> Dataset:
    """New data. Its own training split, or else half of it, fits the probes and the attribute classifier."""
    fresh = np.flatnonzero(~met)
    data = with_splits(replace(data, splits=data.splits or {"train": fresh}), config)
    scored = data.splits[data.held_out]
    splits = {data.held_out: scored[~met[scored]], "train": np.union1d(data.splits["train"], np.flatnonzero(met))}
    return replace(data, splits=data.splits | splits | {"unseen": np.intersect1d(fresh, data.splits["all"])})


def split_by_record(data: Dataset, record: Dataset, halving: DataConfig, scored: str) -> Dataset:
    """Data that is mostly the model's own is split as it was, and its new examples are held out too."""
    used = ("train", "validation") if scored == "test" else ("train",)
    trained, new = among(data, record, *used), ~np.isin(data.hashes, record.hashes)
    related = of_trained_subjects(data, record, used) & ~trained
    met = trained | related
    if met.any():
        subjects = f", and the subjects of {related.sum():,} others" * bool(related.any())
        only = (trained & new & ~np.isin(data.hashes, record.earlier.hashes)).sum()
        by_id = f" ({only:,} by their id alone)" if only and data.preprocess.features else ""
        aloud(f"In training, the model met {trained.sum():,} of these examples{by_id}{subjects}. Those are left out.")
    if (train := among(data, record, "train")).sum() < max(1, min((~met).sum(), len(record.splits["train"]) / 2)):
        return replace(halved(data, halving, met), trained_on=np.flatnonzero(met))
    sides = {split: among(data, record, split) for split in ("validation", "test", "all")}
    sides |= {"train": train, "all": sides["all"] | new, scored: (sides[scored] | new) & ~met}
    splits = {split: np.flatnonzero(members) for split, members in sides.items()}
    if np.array_equal(data.hashes, record.hashes):
        splits["train"] = record.splits["train"]
    return replace(data, splits=splits | {"unseen": splits[scored]}, held_out=scored, trained_on=np.flatnonzero(met))
