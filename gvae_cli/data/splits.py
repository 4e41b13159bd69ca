"""Seeded splits, and the choice of classes."""

import hashlib
from dataclasses import replace

import numpy as np

from gvae_cli.core.errors import UserError, choose
from gvae_cli.data.config import DataConfig
from gvae_cli.data.dataset import Dataset


def hold_out(data: Dataset, rows: np.ndarray, config: DataConfig, salt: int) -> tuple[np.ndarray, np.ndarray]:
    """Split `rows` into those kept and those held out.

    Files are ranked by a hash of their names, so that adding some moves few others across the split.
    """
    if data.ids is None:
        rank = np.random.default_rng([config.split_seed, salt]).random(len(data.store))[rows]
    else:
        keys = (f"{config.split_seed}/{salt}/{name}".encode(errors="replace") for name in data.ids_of(rows))
        rank = np.array([int.from_bytes(hashlib.sha256(key).digest()[:7]) for key in keys])
    units = np.unique(rank)
    if len(units) < 2:
        return rows, rows[:0]
    held = rank < units[np.clip(round(len(units) * config.test_share), 1, len(units) - 1)]
    return rows[~held], rows[held]


def keep_classes(data: Dataset, wanted: tuple[str, ...]) -> Dataset:
    """Only the images of the wanted classes, which are numbered in the order given."""
    name = next((name for name in data.default_attrs if data.columns[name].classes), None)
    if name is None:
        raise UserError(f"'{data.name}' has no classes to choose from. Leave out --classes.")
    column = data.columns[name]
    column = column.numbered(dict.fromkeys(choose("class", each, column.classes) for each in wanted))
    splits = {split: rows[~np.isnan(column.values[rows])] for split, rows in data.splits.items()}
    return replace(data, columns=data.columns | {name: column}, splits=splits)


def with_splits(data: Dataset, config: DataConfig) -> Dataset:
    """Fill in the splits that the data does not bring."""
    splits = {"all": np.arange(len(data.store))} | data.splits
    if "test" not in splits:
        splits["train"], splits["test"] = hold_out(data, splits.get("train", splits["all"]), config, 0)
    if config.holdout == "validation":
        if "validation" not in splits:
            splits["train"], splits["validation"] = hold_out(data, splits["train"], config, 1)
        splits["test"] = splits["validation"]
    data = replace(data, splits=splits)
    return keep_classes(data, config.classes) if config.classes else data
