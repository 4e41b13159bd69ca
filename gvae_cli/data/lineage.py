"""Splits data for a run that starts from another model, so that nothing which that one met is held out."""

from dataclasses import replace

import numpy as np

from gvae_cli.core.errors import UserError, aloud, counted
from gvae_cli.data.config import DataConfig
from gvae_cli.data.dataset import Dataset, Earlier
from gvae_cli.data.overlap import among, every_id, of_trained_subjects, row_names
from gvae_cli.data.splits import with_splits


def earlier_than(data: Dataset, record: Dataset) -> Earlier:
    """What stays in the validation split is known by that."""

    def subjects(of: Dataset, rows: np.ndarray) -> set[str]:
        return set(filter(None, np.array(of.groups.names(), object)[rows])) if of.groups else set()

    met, watched = np.concatenate([record.splits["train"], record.splits["validation"]]), data.splits["validation"]
    return Earlier(
        np.setdiff1d(np.union1d(record.hashes[met], record.earlier.hashes), data.hashes[watched]),
        tuple(sorted((subjects(record, met) | set(record.earlier.subjects)) - subjects(data, watched))),
        tuple(sorted({*row_names(record, met), *record.earlier.rows}.difference(row_names(data, watched)))),
    )


def as_known(data: Dataset, record: Dataset, same_place: bool) -> Dataset:
    """With the hashes that examples had before, where this is the same data, corrected, under the same names."""
    old, names = dict(zip(every_id(record), record.hashes.tolist(), strict=True)), every_id(data)
    if not (same_place or old.keys() == set(names)):
        return data
    return replace(data, hashes=np.array([old.get(*pair) for pair in zip(names, data.hashes.tolist(), strict=True)]))


def split_after(data: Dataset, record: Dataset, config: DataConfig, same_place: bool) -> Dataset:
    """Known examples and subjects stay on their side, and new ones go where they would in any run.

    A split that the data brings is kept, less what the earlier model met.
    """
    is_own = bool({"test", "validation"} & data.splits.keys())
    has_validation, data = {"test", "validation"} <= data.splits.keys(), with_splits(data, config)
    before = as_known(data, record, same_place)

    def was(split: str) -> np.ndarray:
        found = among(data, record, split) | among(before, record, split) | of_trained_subjects(data, record, (split,))
        return found if data.groups is None else np.isin(data.groups.values, data.groups.values[found])

    sides = np.full(len(data.store), "", "U10")
    for split in ("train", "validation", "test"):
        sides[data.splits[split]] = split
    trained, watched, free = was("train"), was("validation"), (sides != "") & ~(is_own & (sides == "test"))
    sides[free & was("test") & (not is_own)] = "test"
    sides[free & watched & (not has_validation)] = "validation" if len(data.splits["validation"]) else "train"
    sides[free & trained] = "train"
    if (met := (sides == "test") & (trained | watched)).any():
        aloud(f"Leaving out {counted(met.sum(), f'test {data.preprocess.noun}')} that the earlier model met.")
    splits = {split: np.flatnonzero((sides == split) & ~met) for split in ("train", "validation", "test")}
    if not len(splits[data.held_out]):
        raise UserError(
            f"The earlier model met all of '{data.name}' that could be held out, or its subjects. Add new examples, "
            "or train a new model."
        )
    data = replace(data, splits=data.splits | splits)
    if data.groups and not record.groups and not among(record, replace(before, splits=data.splits), "all").all():
        aloud(
            f"The earlier run had no --group {config.group}, so its subjects are unknown. No score is called held out."
        )
        data = replace(data, checked=False)
    return replace(data, earlier=earlier_than(data, record))
