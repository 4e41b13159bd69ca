"""Changes some cells of a table, and leaves the rest as they were saved."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gvae_cli.data.tables import Table
from gvae_cli.data.words import PLAIN, meaning
from gvae_cli.text import inert_text

DIGITS = re.compile(r"[+-]?[.,]?\d(?:[\d.,'’ ]*\d)?(?:[eE][+-]?\d+)?")


@dataclass(frozen=True)
class NewCells:
    """Of one column."""

    values: pd.Series
    """Numbers or words, indexed as the table's rows are."""
    decimals: int | None = None
    """None for words."""


Rewrites = Mapping[str, NewCells]


def as_text(table: Table, name: str, new: NewCells, unmet: Callable[[str], str] = str) -> dict[int, str]:
    """With the column's own spellings, decimal mark and units. `unmet` takes each word that it does not hold yet."""
    cells = table.cells[name]
    if new.decimals is None:
        spellings = {meaning(each): each for each in cells.value_counts().index[::-1]}
        return {row: spellings.get(meaning(word)) or unmet(word) for row, word in new.values.items()}
    numbers = DIGITS.findall("\n".join(cells[:1000]))
    written = " ".join(numbers)
    commas = re.search(r"\d,(\d\d?|\d{4,})\b|\b0,", written) or (
        table.has_decimal_commas and not re.search(r"\.(\d\d?|\d{4,})\b", written)
    )
    point = "," if commas else "."
    usual = {len(each.partition(point)[2]) for each in numbers}
    is_fixed = len(usual) == 1 and max(usual) >= new.decimals
    digits = max(usual) if is_fixed else new.decimals
    texts = [f"{value:z.{digits}f}".replace(".", point) for value in new.values.tolist()]
    texts = texts if is_fixed or not digits else [each.rstrip("0").rstrip(point) for each in texts]
    if re.search(r"[^\d.,\n+-]", "\n".join(olds := cells[new.values.index].tolist())):
        pairs = zip((old.translate(PLAIN) for old in olds), texts, strict=True)
        texts = [DIGITS.sub(text, old, 1) if DIGITS.search(old) else text for old, text in pairs]
    return dict(zip(new.values.index.tolist(), texts, strict=True))


def rewrite_text(table: Table, rewrites: Rewrites, target: Path) -> None:
    """Every other byte stays, and with them the quotes, line ends, titles and marks for what is missing."""
    text, delimiter = table.path.read_bytes().decode(), re.escape(table.delimiter)
    new = [as_text(table, name, rewrites[name], inert_text) if name in rewrites else {} for name in table.cells]
    row, column, needs_quotes = 1, 0, re.compile(rf'["\r\n{delimiter}]').search

    def changed(match: re.Match[str]) -> str:
        nonlocal row, column
        cell, (lead, old, end) = new[column].get(row) if column < len(new) else None, match.groups()
        row, column = (row, column + 1) if end == table.delimiter else (row + 1, 0)
        if cell is None:
            return match[0]
        quoted = old.startswith('"') or needs_quotes(cell)
        return lead + ('"' + cell.replace('"', '""') + '"' if quoted else cell) + end

    field = rf'(\ufeff? *)((?:"(?:[^"]|"")*")?[^\r\n{delimiter}]*)({delimiter}|\r\n?|\n|\Z)'
    target.write_bytes(re.sub(field, changed, text).encode())


def like(old: object, text: str, value: Any) -> Any:
    """A new cell, of the type that its column has."""
    if isinstance(old, bool | np.bool_):
        return meaning(text) == 1
    if isinstance(old, Decimal):
        return Decimal(text)
    if not isinstance(old, int | float | np.number):
        return text
    number = meaning(text) if isinstance(value, str) else value
    return int(number) if isinstance(old, int | np.integer) and isinstance(number, float) and not number % 1 else number


def rewrite_workbook(table: Table, rewrites: Rewrites, target: Path) -> None:
    """Formulas become their values, where they have any, as nothing here could work them out again."""
    from openpyxl import load_workbook  # Slow to import.

    sheet = (book := load_workbook(table.path, data_only=True)).worksheets[0]
    for column, name in enumerate(table.cells, 1):
        if name in rewrites:
            usual = sheet.cell(table.missing(name).idxmin(), column).value
            for row, text in as_text(table, name, rewrites[name]).items():
                (cell := sheet.cell(row, column)).value = like(usual, text, rewrites[name].values[row])
                cell.data_type = "s" if cell.data_type == "f" else cell.data_type
    for typed in load_workbook(table.path).worksheets:
        for cell in (cell for row in typed.iter_rows() for cell in row if cell.data_type == "f"):
            if (own := book[typed.title][cell.coordinate]).value is None:
                own.value = cell.value
    book.save(target)


def rewritten_frame(frame: pd.DataFrame, table: Table, rewrites: Rewrites) -> pd.DataFrame:
    """A copy of the frame that `table` was made of. A column keeps its type, if that can hold the new values."""
    frame, before = frame.copy(), len(table.index_columns)
    for at, name in enumerate(table.cells.columns[before:]):
        if name in rewrites:
            old, values = frame.iloc[:, at], frame.iloc[:, at].to_numpy(object, copy=True)
            usual, new = values[table.missing(name).idxmin()], rewrites[name].values.to_dict()
            for row, text in as_text(table, name, rewrites[name]).items():
                values[row] = like(usual, text, new[row])
            found = pd.Series(values, frame.index)
            if isinstance(old.dtype, pd.CategoricalDtype):
                old = old.cat.add_categories(list(set(found.dropna()) - set(old.cat.categories)))
            is_whole = pd.api.types.is_integer_dtype(old)
            widens = is_whole and any(each % 1 or not old.min() <= each <= old.max() for each in found.dropna())
            frame.isetitem(at, pd.to_numeric(found) if widens else found.astype(old.dtype))
    return frame


def rewrite_parquet(table: Table, rewrites: Rewrites, target: Path) -> None:
    """A column keeps its type, unless that can't hold the new values."""
    import pyarrow as pa  # Slow to import.
    from pyarrow import parquet

    stored = parquet.read_table(table.path)
    frame = rewritten_frame(stored.to_pandas(), table, rewrites)
    for name, (own, cells) in zip(table.cells.columns[len(table.index_columns) :], frame.items(), strict=True):
        if name in rewrites:
            new, at = pa.array(cells, from_pandas=True), stored.column_names.index(str(own))
            with suppress(pa.ArrowException):
                new = new.cast(stored.schema[at].type)
            stored = stored.set_column(at, stored.schema[at].with_type(new.type), new)
    if stored.schema.pandas_metadata and not stored.schema.equals(parquet.read_schema(table.path)):
        stored = stored.replace_schema_metadata(
            pa.Schema.from_pandas(frame).metadata
        )  # pandas has its own list of types.
    parquet.write_table(stored, target)


def rewrite(table: Table, rewrites: Rewrites, target: Path) -> None:
    """Write the table's file again, as `target`."""
    if (suffix := table.path.suffix.lower()) == ".xlsx":
        rewrite_workbook(table, rewrites, target)
    elif suffix == ".parquet":
        rewrite_parquet(table, rewrites, target)
    else:
        rewrite_text(table, rewrites, target)
