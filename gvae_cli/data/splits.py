"""Seeded splits, and the choice of classes."""

import hashlib
import re
from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from gvae_cli.core.errors import UserError, aloud, choose, counted
from gvae_cli.data.column import Column
from gvae_cli.data.config import DataConfig
from gvae_cli.data.dataset import Dataset, rows_by_side
from gvae_cli.data.names import shared_folder
from gvae_cli.data.stores import first_twins
from gvae_cli.data.words import folded

FEWEST_TO_VALIDATE = 5
"""With fewer training images, subjects or classes than this, none can be spared for validation."""
FEWEST_CLASSES = 8
"""With fewer, whole classes are not held out."""


def ranks(names: Iterable[str], config: DataConfig, salt: int) -> np.ndarray:
    """A hash of each name, so that adding files moves few others across a split."""
    keys = (f"{config.split_seed}/{salt}/{name}".encode(errors="replace") for name in names)
    return np.array([int.from_bytes(hashlib.sha256(key).digest()[:7]) for key in keys])


def hold_out(
    data: Dataset, rows: np.ndarray, config: DataConfig, salt: int, share: float, fewest: int = 2
) -> tuple[np.ndarray, np.ndarray]:
    """Split `rows` into those kept and those held out. Rows of equal rank stay together, as one of the `fewest`."""
    together, column = data.groups, data.class_column
    if together is None and config.hold_out_classes and column is not None and len(column.classes) >= FEWEST_CLASSES:
        together = column
    if together is not None:
        rank = ranks(together.classes, config, salt)[np.nan_to_num(together.values[rows]).astype(int)]
    elif data.ids is None:
        # [seed, 0] is the stream of default_rng(seed), from which users draw their own labels.
        stream = [config.split_seed, salt or 2 * (config.split_version > 1)]
        rank = np.random.default_rng(stream).random(len(data.store))[rows]
    else:
        # Without the folders that all share, a zip is split as its folder is.
        shared = len(shared_folder(data.ids))
        rank = ranks((name[shared:].lstrip("/") for name in data.ids_of(rows)), config, salt)
    if together is None and config.split_version > 1:
        united = rank[first_twins(data.hashes[rows])]
        rank = united if len(np.unique(united)) >= FEWEST_TO_VALIDATE else rank  # So few can spare none.
    units = np.unique(rank)
    if len(units) < fewest:
        return rows, rows[:0]
    held = rank < units[np.clip(round(len(units) * share), 1, len(units) - 1)]
    return rows[~held], rows[held]


def keep_classes(data: Dataset, wanted: tuple[str, ...]) -> Dataset:
    """Only the images of the wanted classes, which are numbered in the order given."""
    names, usual = {each.strip().casefold() for each in wanted}, dict.fromkeys([*data.default_attrs, *data.columns])
    holding = (name for name in usual if names <= {each.casefold() for each in data.columns[name].classes})
    if (name := next(holding, data.class_name)) is None:
        raise UserError(f"'{data.name}' has no classes to choose from. Leave out --classes.")
    column = data.columns[name]
    column = column.numbered(dict.fromkeys(choose("class", each, column.classes) for each in wanted))
    splits = {split: rows[~np.isnan(column.values[rows])] for split, rows in data.splits.items()}
    return replace(data, columns=data.columns | {name: column}, splits=splits)


def one_name_each(subjects: Column) -> Column:
    """`P002` and `p2` are taken for one subject, which can do a split no harm."""
    first: dict[str, str] = {}
    usual = {name: first.setdefault(re.sub(r"(?<!\d)0+(?=\d)", "", folded(name)), name) for name in subjects.classes}
    if not (others := [name for name in usual if usual[name] != name]):
        return subjects
    aloud(f"Some subjects are spelled in two ways, such as {others[0]} and {usual[others[0]]}, and count as one.")
    return Column.of_names([name and usual[name] for name in subjects.names()])


def grouped(data: Dataset, name: str, asked: Collection[str]) -> Dataset:
    """An image of no known subject might be anybody's, so it can be neither trained on nor held out safely."""
    column = data.groups or data.columns[choose("column", name, data.columns)]
    groups = column.values
    if len(unknown := np.flatnonzero(np.isnan(groups))):
        raise UserError(
            f"--group {name}: {len(unknown):,} {data.preprocess.noun}s have none, "
            f"such as {data.ids_of(unknown[:1])[0]}. Give each one."
        )
    if len(np.unique(groups)) < 2:
        raise UserError(f"--group {name}: there is only one group, so none can be held out.")
    if "test" in data.splits:
        test = data.splits["test"]
        if len(shared := test[np.isin(groups[test], groups[data.splits["train"]])]):
            raise UserError(
                f"--group {name}: the data's own test split shares groups with its training split, as with "
                f"{data.ids_of(shared[:1])[0]}. Move those images, or merge the splits into one folder."
            )
    # A dial for the subjects could never be checked on others, and would put their names in the checkpoint.
    attrs = (each for each in data.default_attrs if each in asked or not data.columns[each].is_same_partition(column))
    return replace(data, groups=column.as_classes(), default_attrs=tuple(attrs))


def with_sides(data: Dataset, sides: pd.Series) -> Dataset:
    """Split as the labels say. `sides` is indexed by example. A table may carve a split out of the train folder."""
    if sides.nunique() < 2 and not data.splits:
        return data
    found = np.full(len(data.store), None, object)
    for side, rows in data.splits.items():
        found[rows] = side
    pairs = pd.DataFrame({"row": sides.index, "side": sides.to_numpy()}).drop_duplicates()
    pairs["own"] = found[pairs["row"]]
    clashes = pairs[pairs.duplicated("row") | ((pairs["own"] == "test") & (pairs["side"] == "train"))]
    if len(clashes):
        raise UserError(
            f"{data.ids_of(clashes['row'].to_numpy()[:1])[0]} is put in two splits, by the labels or its folder. "
            f"Correct such rows ({len(clashes):,} in all)."
        )
    found[pairs["row"]] = pairs["side"]
    if len(unsaid := np.flatnonzero(pd.isna(found))):
        which = counted(len(unsaid), data.preprocess.noun)
        aloud(f"No split is given for {which}, such as {data.ids_of(unsaid[:1])[0]}. They train.")
    return replace(data, splits=rows_by_side([side or "train" for side in found]))


def brought(data: Dataset, config: DataConfig) -> dict[str, np.ndarray]:
    """The data's own splits. One with no labels can score no dial, and with no test split, validation is scored."""
    splits = {side: rows for side, rows in data.splits.items() if side in ("train", "validation", "test")}
    if not splits:
        return splits
    splits.setdefault("train", np.zeros(0, int))
    labelled = np.any([~np.isnan(data.columns[name].values) for name in data.default_attrs], axis=0)
    if config.split_version > 1 and data.default_attrs and labelled[splits["train"]].any():
        for side in [side for side, rows in splits.items() if len(rows) and not labelled[rows].any()]:
            aloud(f"Leaving out the data's own {side} split, {counted(len(splits.pop(side)), 'image')} with no labels.")
    if "test" not in splits and "validation" in splits:
        splits["test"] = splits.pop("validation")
    return splits


def without_twins(data: Dataset, config: DataConfig) -> Dataset:
    """Twins that a data set's own split, or its subjects or classes, put on both sides are not scored."""
    splits = dict(data.splits)
    sides = {"validation": ["train"]} if config.split_version > 1 else {}
    for side, before in (sides | {"test": ["train", "validation"]}).items():
        twins = np.isin(data.hashes[splits[side]], data.hashes[np.concatenate([splits[each] for each in before])])
        if twins.any():
            first = data.ids_of(splits[side][twins][:1])[0]
            which = counted(twins.sum(), f"{side} {data.preprocess.noun}")
            aloud(f"Leaving out {which} with a twin in training, such as {first}.")
            splits[side] = splits[side][~twins]
    return replace(data, splits=splits)


def with_splits(data: Dataset, config: DataConfig) -> Dataset:
    """Fill in the splits that the data does not bring."""
    data = replace(data, splits=brought(data, config))
    if config.group:
        if data.groups and config.split_version > 1:
            data = replace(data, groups=one_name_each(data.groups))
        data = grouped(data, config.group, config.attrs)
    splits = {"all": np.arange(len(data.store))} | data.splits
    if "test" not in splits:
        splits["train"], splits["test"] = hold_out(
            data, splits.get("train", splits["all"]), config, 0, config.test_share
        )
    if config.holdout == "validation" and "validation" not in splits:
        splits["train"], splits["validation"] = hold_out(data, splits["train"], config, 1, config.test_share)
    data = replace(data, splits=splits, held_out=config.holdout)
    return without_twins(
        with_validation(keep_classes(data, config.classes) if config.classes else data, config), config
    )


def with_validation(data: Dataset, config: DataConfig) -> Dataset:
    """The validation split that training watches: the data's own, or else a small part of the training split."""
    if config.holdout == "validation":
        return data
    train, none = data.splits["train"], data.splits["train"][:0]
    validation = data.splits.get("validation", none) if config.validation_share else none
    if data.groups is not None:
        elsewhere = data.groups.values[np.concatenate([train, data.splits["test"]])]
        validation = validation[~np.isin(data.groups.values[validation], elsewhere)]
    if config.validation_share and len(train) and not len(validation):
        share = min(config.validation_share, config.validation_limit / len(train))
        if round(len(data.classes_in("train")) * share) < 2:  # One new class would show nothing, and cost much.
            config = config.model_copy(update={"hold_out_classes": False})
        kept, held = hold_out(data, train, config, 1, share, FEWEST_TO_VALIDATE)
        train, validation = (kept, held) if len(held) > 1 else (train, none)
    return replace(data, splits=data.splits | {"train": train, "validation": validation})
