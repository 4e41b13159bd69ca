"""The one rule for which of a Series' values goes with which example."""

from typing import Any

import pandas as pd

from gvae_cli.core import UserError


def merely_counts(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def aligned(name: object, values: Any, index: pd.Index) -> Any:
    """A Series goes by its index, unless that or the examples' merely counts. Anything else is in order already."""
    if not isinstance(values, pd.Series) or values.index.equals(index):
        return values
    by_index = values.index.is_unique and index.isin(values.index).all()
    in_order = len(values) == len(index) and (merely_counts(index) or merely_counts(values.index))
    if by_index == in_order:
        problem = "could go by their index or in their order, which differ" if by_index else "have another index"
        raise UserError(f"The values of '{name}' {problem}. Pass them as .loc[data.index], or as .to_numpy().")
    return values.loc[index] if by_index else values
