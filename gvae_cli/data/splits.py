"""Seeded splits, and the choice of classes."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gvae_cli.core.errors import UserError, choose
from gvae_cli.data.config import DataConfig
from gvae_cli.data.dataset import Column, Dataset

FEWEST_TO_VALIDATE = 5
"""With fewer training images, subjects or classes than this, none can be spared for validation."""


def ranks(names: Iterable[str], config: DataConfig, salt: int) -> np.ndarray:
    """A hash of each name, so that adding files moves few others across a split."""
    keys = (f"{config.split_seed}/{salt}/{name}".encode(errors="replace") for name in names)
    return np.array([int.from_bytes(hashlib.sha256(key).digest()[:7]) for key in keys])


def hold_out(
    data: Dataset, rows: np.ndarray, config: DataConfig, salt: int, share: float, fewest: int = 2
) -> tuple[np.ndarray, np.ndarray]:
    """Split `rows` into those kept and those held out. Rows of equal rank stay together, as one of the `fewest`."""
    together, column = data.groups, data.class_column
    if together is None and config.hold_out_classes and column is not None and len(column.classes) >= 8:
        together = column
    if together is not None:
        rank = ranks(together.classes, config, salt)[np.nan_to_num(together.values[rows]).astype(int)]
    elif data.ids is None:
        rank = np.random.default_rng([config.split_seed, salt]).random(len(data.store))[rows]
    else:
        # Without the folders that all share, a zip is split as its folder is.
        shared = len(os.path.commonprefix(list(data.ids)).rpartition("/")[0])  # noqa: RUF071
        rank = ranks((name[shared:].lstrip("/") for name in data.ids_of(rows)), config, salt)
    units = np.unique(rank)
    if len(units) < fewest:
        return rows, rows[:0]
    held = rank < units[np.clip(round(len(units) * share), 1, len(units) - 1)]
    return rows[~held], rows[held]


def keep_classes(data: Dataset, wanted: tuple[str, ...]) -> Dataset:
    """Only the images of the wanted classes, which are numbered in the order given."""
    if (name := data.class_name) is None:
        raise UserError(f"'{data.name}' has no classes to choose from. Leave out --classes.")
    column = data.columns[name]
    column = column.numbered(dict.fromkeys(choose("class", each, column.classes) for each in wanted))
    splits = {split: rows[~np.isnan(column.values[rows])] for split, rows in data.splits.items()}
    return replace(data, columns=data.columns | {name: column}, splits=splits)


def grouped(data: Dataset, name: str) -> Dataset:
    """An image of no known subject might be anybody's, so it can be neither trained on nor held out safely."""
    column = data.groups or data.columns[choose("column", name, data.columns)]
    groups = column.values
    if len(unknown := np.flatnonzero(np.isnan(groups))):
        raise UserError(
            f"--group {name}: {len(unknown):,} images have none, "
            f"such as {data.ids_of(unknown[:1])[0]}. Give each image one."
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
    return replace(data, groups=column if column.classes else Column.of_names([f"{each:.15g}" for each in groups]))


def with_splits(data: Dataset, config: DataConfig) -> Dataset:
    """Fill in the splits that the data does not bring."""
    if config.group:
        data = grouped(data, config.group)
    splits = {"all": np.arange(len(data.store))} | data.splits
    if "test" not in splits:
        splits["train"], splits["test"] = hold_out(
            data, splits.get("train", splits["all"]), config, 0, config.test_share
        )
    if config.holdout == "validation" and "validation" not in splits:
        splits["train"], splits["validation"] = hold_out(data, splits["train"], config, 1, config.test_share)
    data = replace(data, splits=splits, held_out=config.holdout)
    return with_validation(keep_classes(data, config.classes) if config.classes else data, config)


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
