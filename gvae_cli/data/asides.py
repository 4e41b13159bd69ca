"""Rows of a table of features that are no examples: units under the header, and totals or notes at the foot."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from gvae_cli.core.errors import aloud
from gvae_cli.data.tables import MISSING, Table, read_table
from gvae_cli.data.words import NUMBER

SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average|median|sd|std)\W?", re.IGNORECASE)
NEARBY = 20


def is_units(cells: pd.DataFrame) -> bool:
    """Whether the first row has words over most columns of numbers, and a number over none."""

    def is_number(cell: str) -> bool:
        return bool(re.fullmatch(NUMBER, cell.replace(",", ".")))

    first, *below = cells[:NEARBY].to_numpy().tolist()
    heads = [cell for at, cell in enumerate(first) if any(is_number(row[at]) for row in below)]
    return not any(map(is_number, heads)) and sum(each.casefold() not in MISSING for each in heads) > max(
        1, len(heads) / 2
    )


def is_foot(cells: pd.DataFrame) -> bool:
    """Whether the last row is a summary, or a note: a lone cell that is no single word, as an id would be."""
    name, *rest = cells.iloc[-1].tolist()
    is_note = len(rest) > 1 and not any(rest) and (" " in name or not any(map(str.isalnum, name)))
    return bool(is_note or SUMMARY.fullmatch(name)) and (cells.iloc[:, 0] == name).sum() == 1


def read_features(path: Path) -> Table:
    cells = (table := read_table(path)).cells
    if path.suffix.lower() == ".parquet":
        return table
    if is_units(cells):
        aloud(f"Passing over row {cells.index[0]} of {path.name}, which holds units.")
        cells = cells[1:]
    while len(cells) > 1 and is_foot(cells):
        aloud(f"Passing over row {cells.index[-1]} of {path.name}, '{cells.iloc[-1, 0][:30]}', which is no example.")
        cells = cells[:-1]
    return replace(table, cells=cells)
