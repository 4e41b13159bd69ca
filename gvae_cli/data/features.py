"""Columns of a table, to and from the model's vectors. A column of words has a value for each word."""

import math
import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gvae_cli.core.errors import UserError, aloud, choose, counted, some
from gvae_cli.data.cells import cells_of, interpret
from gvae_cli.data.column import Column
from gvae_cli.data.config import Feature, Preprocess
from gvae_cli.data.kinds import GAP
from gvae_cli.data.tables import MISSING, Table

DIGITS = 6
"""Single precision holds so many, of a feature's range."""


def plain_numbers(table: Table, name: str) -> np.ndarray | None:
    """A column of nothing but digits and gaps, which a spectrum has thousands of."""
    cells = table.cells[name].to_numpy()
    known = np.array([cell.casefold() not in MISSING for cell in cells])
    text, numbers = " ".join(cells[known]), np.full(len(cells), np.nan)
    if not re.fullmatch(rf"[0-9 eE+{',' if table.has_decimal_commas else '.'}-]*", text):
        return None
    try:
        numbers[known] = np.array(text.replace(",", ".").split(" ") if text else [], float).reshape(known.sum())
    except ValueError:
        return None
    return np.where(np.isinf(numbers), np.nan, numbers)


def column_of(table: Table, name: str, kind: str | None) -> Column:
    """A value for each row. `kind` is `continuous`, `names`, or None for numbers if they are that, and else names."""
    if kind != "names" and (numbers := plain_numbers(table, name)) is not None:
        return Column(numbers)
    if (cells := cells_of([table], name)).empty:
        return Column(np.full(len(table.cells), np.nan))
    column = interpret(cells, name, kind or ("continuous" if cells["number"].notna().all() else None))
    column = interpret(cells, name, "names") if column.classes and kind is None else column
    values = pd.Series(column.values, cells.index.get_level_values(1)).reindex(table.cells.index)
    return Column(values.to_numpy(), column.classes, column.unit)


def most_decimals(span: float) -> int:
    return max(0, DIGITS - 1 - math.floor(math.log10(span or 1)))


def decimals_of(values: np.ndarray) -> int:
    """How many digits follow the point; for numbers that were never rounded, enough for their range."""
    known = values[~np.isnan(values)]
    most = most_decimals(np.ptp(known)) if len(known) else 0
    return next((digits for digits in range(most) if np.abs(known.round(digits) - known).max() < 0.1**most / 10), most)


def as_vectors(columns: Collection[Column]) -> np.ndarray:
    """[N, values], in the columns' own units."""

    def values(column: Column) -> np.ndarray:
        own = column.values[:, None]
        return np.where(np.isnan(own), np.nan, own == np.arange(len(column.classes))) if column.classes else own

    return np.concatenate(list(map(values, columns)), axis=1)


def with_spans(features: Sequence[Feature]) -> Iterator[tuple[Feature, slice]]:
    """Each feature, with its place in a vector."""
    stop = 0
    for feature in features:
        yield feature, slice(stop, stop := stop + max(1, len(feature.classes)))


def is_far(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.abs(values - (low + high) / 2) > (GAP + 0.5) * (high - low)


def later_column(table: Table, feature: Feature, low: float, high: float, slips: bool) -> Column:
    """With `slips`, a value is missing if training would have left it out."""
    name = feature.name
    column = column_of(table, name, "names" if feature.classes else "continuous")
    if feature.classes:
        column = column.respelled(feature.classes)
        if new := [each for each in column.classes if each not in feature.classes]:
            aloud(f"Training had no {some(new, 4)} in '{name}', so that counts as missing.")
        return Column(column.numbered(feature.classes).values, feature.classes)
    if column.in_other_unit_than(feature.unit):
        raise UserError(f"{table.path} gives '{name}' in {column.unit}, but the model has it in {feature.unit}.")
    values, margin = column.values, (high - low) / 10
    far = is_far(values, low, high)
    odd = far | (values < min(low / 2, low - margin)) & (low > 0) | (values > 2 * high) & (low > 0)
    if not odd.any():
        return column
    first, usual = table.cells.index[odd][0], f"it ran from {low:g} to {high:g} in training"
    if odd.sum() > max(2, np.count_nonzero(~np.isnan(values)) / 2):
        raise table.fault(first, name, f"'{table.cells[name][first]}' and most others are in other units, as {usual}")
    masked = f" Taking {far.sum():,} as missing." * bool(slips and far.any())
    aloud(f"'{name}' has {counted(odd.sum(), 'value')} far outside its range, such as row {first}'s: {usual}.{masked}")
    return Column(np.where(far & slips, np.nan, values))


def vectors_for(table: Table, preprocess: Preprocess) -> np.ndarray:
    """A table that is given to a trained model → [N, values]. Columns are found by name."""
    if not preprocess.features:
        raise UserError(
            f"This model takes {'images' if len(preprocess.shape) > 1 else 'arrays'}, but {table.path} is a table."
        )
    table = table.spelled_as(each.name for each in preprocess.features)
    if lacking := [each.name for each in preprocess.features if each.name not in table.cells]:
        raise UserError(
            f"{table.path} lacks {counted(len(lacking), 'column')} that the model needs: {some(lacking, 6)}. "
            "An empty one will do for what was not measured."
        )
    vectors = as_vectors(
        [
            later_column(table, feature, preprocess.low[span.start], preprocess.high[span.start], not preprocess.fixed)
            for feature, span in with_spans(preprocess.features)
        ]
    )
    if len(empty := table.cells.index[np.isnan(vectors).all(1)]):
        aloud(f"{table.path} has {counted(len(empty), 'row')} with no feature at all, such as row {empty[0]}.")
    return vectors


def features_of(preprocess: Preprocess) -> Sequence[Feature]:
    """An array's are numbered."""
    return preprocess.features or [
        Feature(name=f"feature {number}", decimals=most_decimals(high - low))
        for number, (low, high) in enumerate(zip(preprocess.low, preprocess.high, strict=True), 1)
    ]


def as_frame(x: Tensor, preprocess: Preprocess) -> pd.DataFrame:
    """[N, values] in 0..1 → a column for each feature, in its own units and words."""
    values = np.array(preprocess.low) + x.double().numpy() * np.subtract(preprocess.high, preprocess.low)

    def column(feature: Feature, own: np.ndarray) -> np.ndarray:
        if not feature.classes:
            return own[:, 0].round(feature.decimals) + 0.0
        return np.array([*feature.classes, None], object)[np.where(np.isnan(own[:, 0]), -1, own.argmax(1))]

    return pd.DataFrame(
        {each.name: column(each, values[:, span]) for each, span in with_spans(features_of(preprocess))}
    )


def settled(edited: Tensor, x: Tensor, preprocess: Preprocess) -> Tensor:
    """An edit of `x`, as a table could hold it: within the training range, rounded, and with one word to a cell."""
    low_end, high_end = x.clamp(max=0), x.clamp(min=1)
    if preprocess.signal:  # A ceiling would flatten its peaks.
        high_end[:, slice(*preprocess.signal)] = torch.inf
    edited = edited.clamp(low_end, high_end).where(~x.isnan(), x)
    if not preprocess.features:
        return edited
    low, high = (torch.tensor(each, dtype=torch.float64) for each in (preprocess.low, preprocess.high))
    digits = [each.decimals for each in preprocess.features for _ in each.classes or [0]]
    step = 10.0 ** -torch.tensor(digits, dtype=torch.float64)
    rounded = ((((low + edited * (high - low)) / step).round() * step - low) / (high - low)).float()
    for start, stop in preprocess.words:
        rounded[:, start:stop] = torch.eye(stop - start)[edited[:, start:stop].nan_to_num().argmax(1)]
        edited[:, start:stop] = rounded[:, start:stop] + 0 * x[:, start:stop]
    return rounded.where((edited - x).abs() > step / (high - low) / 2, x)


def mask_of(names: Collection[str], preprocess: Preprocess) -> Tensor:
    """[values]: which belong to these features."""
    spans, mask = {each.name: span for each, span in with_spans(features_of(preprocess))}, torch.zeros(preprocess.shape)
    for name in names:
        mask[spans[choose("feature", name, spans)]] = 1
    return mask.bool()
