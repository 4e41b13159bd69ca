"""The labels that an .npz holds beside its examples."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gvae_cli.core import Attribute
from gvae_cli.core.errors import UserError, aloud, some
from gvae_cli.data.cells import say_outliers
from gvae_cli.data.column import Column
from gvae_cli.data.config import DataConfig
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.kinds import is_identifier, kind_of, outliers, sides_in, unsure, why_no_dial
from gvae_cli.data.labels import hint_at_group
from gvae_cli.data.splits import with_sides

LABEL_NAME = re.compile(r"y|labels?|targets?", re.IGNORECASE)


def as_column(values: np.ndarray, kind: str | None, name: str = "") -> Column:
    if values.dtype.kind in "US":
        return Column.of_names([each or None for each in values.astype(str).tolist()])
    numbers = np.where(np.isfinite(values), values, np.nan).astype(np.float64)
    known = numbers[~np.isnan(numbers)]
    if kind == "continuous" or (kind is None and kind_of(name, known) != "classes"):
        return Column(numbers)
    if kind != "names" and set(known.tolist()) in ({0, 1}, {-1, 1}):
        answers = ("False", "True") if values.dtype == bool else (f"{known.min():g}", "1")
        return Column(np.where(np.isnan(numbers), np.nan, numbers > 0), ("false", "true"), answers=answers)
    return Column(numbers).as_classes()


def label_arrays(found: dict[str, np.ndarray], count: int) -> dict[str, np.ndarray]:
    """Those as long as the examples, as N or N×1. Labels that are N×K are one-hot classes, or else K attributes."""
    labels = {}
    for name, array in found.items():
        if array.shape[:1] != (count,) or array.dtype.kind not in "biufUS":
            continue
        if array.size == count:
            labels[name] = array.reshape(count)
        elif array.ndim == 2 and LABEL_NAME.fullmatch(name):
            if array.dtype.kind not in "US" and np.isin(array, (0, 1)).all() and (array.sum(1) == 1).all():
                labels[name] = array.argmax(1).astype(str)
            else:
                labels |= {f"{name}{number}": each for number, each in enumerate(array.T, 1)}
    return labels


def with_arrays(
    data: Dataset, labels: dict[str, np.ndarray], config: DataConfig, known: Sequence[Attribute] | None
) -> Dataset:
    """Labels that were not asked for never stop a run, which may have no use for them."""
    kinds: dict[str, str] = {name.casefold(): kind for name, kind in config.types.items()}
    kinds |= {each.name.casefold(): "names" if each.classes else "continuous" for each in known or ()}
    wanted = {name.casefold() for name in (*config.attrs, *kinds, config.group or "")}
    columns = {}
    for name, values in labels.items():
        column, asked = as_column(values, kind := kinds.get(name.casefold()), name), name.casefold() in wanted
        named = name == config.split_column
        may_split = named or (config.split_column is None and not asked and len(column.classes) < 12)
        if may_split and (
            sides := sides_in(name, (column.as_classes() if named else column).classes, named, config.test_values)
        ):
            data = with_sides(data, pd.Series(column.as_classes().names(), dtype=object).map(sides).dropna())
            continue
        reason = None if asked else why_no_dial(name, column)
        if not (column.classes or reason):
            if kind is None and kind_of(name, column.values[~np.isnan(column.values)]) == "unsure":
                reason = f"{unsure(name, column.values)}."
            elif config.outliers == "skip" and (odd := outliers(column.values)).any():
                say_outliers(
                    name, some((f"{column.values[at]:g} at {at}" for at in np.flatnonzero(odd)), 5), column.values, odd
                )
                column = Column(np.where(odd, np.nan, column.values))
        if not reason:
            columns[name] = column
        elif asked and known is None:
            raise UserError(f"{data.name}, '{name}': {reason}")
        elif known is None:
            aloud(f"Leaving out the array '{name}': {reason}")
            if config.group is None and is_identifier(name, column.classes) and 2 < len(column.classes) < len(values):
                hint_at_group(name)
    attrs = [name for name in config.attrs if name in columns] or [name for name in columns if name != config.group]
    return replace(data, columns=columns, default_attrs=tuple(attrs))
