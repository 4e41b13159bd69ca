"""Reads a CSV, TSV, text, JSON, xlsx or Parquet file as people save them, into cells of text."""

import csv
import io
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from gvae_cli.core.errors import UserError, aloud
from gvae_cli.data.names import is_file_name
from gvae_cli.data.readers.archive import open_archive
from gvae_cli.data.readers.builtin import reading
from gvae_cli.data.signals import SHORTEST, is_monotonic, place
from gvae_cli.data.words import NUMBER, PLAIN, folded

MAX_BYTES, MAX_CELLS = 2**29, 50_000_000
TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")
"""What a table of features may be."""
DELIMITERS = ",;\t|"
MISSING = {"", "na", "n/a", "nan", "null", "<na>", "?", ".", "#n/a", "#div/0!", "#value!", "#num!", "#ref!"}
GROUPED = r"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{point}\d+)?"


@dataclass(frozen=True)
class Table:
    path: Path
    cells: pd.DataFrame
    """Stripped text, indexed by each row's number in the file."""
    delimiter: str
    spare: frozenset[int] = frozenset()
    """The rows that label no image, and so count as blank."""
    has_header: bool = True
    index_columns: tuple[str, ...] = ()
    """Those that were a DataFrame's index."""
    empty: tuple[int, ...] = ()
    """The rows whose cells are all empty, which `cells` lacks. A bare line has no cells, and is no row."""

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, path: Path) -> "Table":
        """Its rows count from 0. An index that does more than count them becomes a column."""
        width, frame = (
            len(frame.columns),
            with_index(frame).rename(columns=lambda name: unicodedata.normalize("NFC", str(name)).strip()),
        )
        if frame.empty or frame.columns.has_duplicates:
            raise UserError(f"{path} needs at least one row, and a different name for each column.")

        def text(column: pd.Series) -> np.ndarray:
            is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf"
            cells = column.to_numpy().astype(str) if is_plain else list(map(as_cell, column.astype(object)))
            return np.where(column.isna(), "", cells)

        cells = pd.DataFrame({name: text(column) for name, column in frame.items()}, dtype=object)
        return cls(path, cells, "", index_columns=tuple(frame.columns[: len(frame.columns) - width]))

    def spelled_as(self, names: Iterable[str]) -> "Table":
        """With `Age` as `age`, if that is how a model or an earlier table has it."""
        if not (usual := {folded(name): name for name in names if name not in self.cells}):
            return self
        return replace(self, cells=self.cells.rename(columns=lambda name: usual.pop(folded(name), name)))

    def missing(self, name: str) -> pd.Series:
        """A lone dash is a blank, unless it stands beside plus signs."""
        text = self.cells[name].str.casefold()
        return text.isin(MISSING) | ((text == "-") & ~text.str.fullmatch(r"\++").any()) | text.index.isin(self.spare)

    def numbers(self, name: str, text: pd.Series | None = None) -> pd.Series:
        """A column, or `text` from it, as floats, with NaN for the rest. The decimal mark is settled for the column."""
        cells = self.cells[name] if text is None else text
        distinct = cells.drop_duplicates()
        text = distinct.str.translate(PLAIN).str.replace(r"(?<=\d)[\s'’](?=\d{3})", "", regex=True)
        return cells.map(dict(zip(distinct, self.in_one_convention(name, text), strict=True))).astype(float)

    def in_one_convention(self, name: str, text: pd.Series) -> pd.Series:
        with_point, with_comma = parse(text, ".", ","), parse(text, ",", ".")
        if with_comma.count() != with_point.count():
            return with_comma if with_comma.count() > with_point.count() else with_point
        unclear = text[with_point.notna() & (with_point != with_comma)]
        commas = unclear.str.contains(",")
        if not commas.any() and (unclear.empty or not self.has_decimal_commas):
            return with_point
        if commas.all() and self.delimiter == ";":
            return with_comma
        raise self.fault(
            unclear.index[0], name, f"'{unclear.iloc[0]}' could be a decimal or a thousand. Write it another way"
        )

    @cached_property
    def has_decimal_commas(self) -> bool:
        return self.delimiter == ";" and any(
            column.str.fullmatch(r"[+-]?\d+,\d+").any() for _, column in self.cells.items()
        )

    def fault(self, row: object, name: str, problem: str) -> UserError:
        return fault((self.path, row), name, problem)


def with_index(frame: pd.DataFrame) -> pd.DataFrame:
    if any(frame.index.names):
        return frame.reset_index(drop=any(name in frame for name in frame.index.names))
    counts = "id" in frame or frame.index.nlevels > 1 or pd.api.types.is_integer_dtype(frame.index)
    return frame.reset_index(drop=True) if counts else frame.reset_index(names="id")


def as_cell(value: object) -> str:
    """A list becomes tags."""
    if isinstance(value, list | tuple | np.ndarray):
        return "|".join(map(as_cell, value)) or "none"
    return "" if value is None else unicodedata.normalize("NFC", str(value)).strip()


def fault(place: tuple[object, object], name: str, problem: str) -> UserError:
    path, row = place
    return UserError(f"{path}, row {row}, column '{name}': {problem}.")


def parse(text: pd.Series, point: str, mark: str) -> pd.Series:
    grouped = text.str.fullmatch(GROUPED.format(point=point, mark=mark))
    plain = text.where(~grouped, text.str.replace(mark, "")).where(grouped | ~text.str.contains(mark, regex=False), "")
    plain = plain.str.replace(point, ".")
    numbers = pd.to_numeric(plain.where(plain.str.fullmatch(NUMBER)), errors="coerce").astype(float)
    return numbers.where(np.isfinite(numbers))


def text_of(path: Path) -> str:
    try:
        return unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig")).replace("\xa0", " ")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8', or as .xlsx.") from error


def split_text(path: Path) -> tuple[list[list[str]], str]:
    """The delimiter is the one that gives the most rows a common width above 1, the first rows included."""
    text = text_of(path)
    start = text[:20_000] if text.count("\n", 0, 20_000) > 5 else "\n".join(text.split("\n", 6)[:6])

    def rows(delimiter: str, text: str) -> list[list[str]]:
        return list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True))

    def regularity(delimiter: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in rows(delimiter, start) if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    try:
        delimiter = max(DELIMITERS, key=regularity)
        if delimiter == ",":  # In a spectrum, every cell may have a decimal comma, the header's too.
            delimiter = next((each for each in ";\t" if regularity(each) >= (regularity(",")[0], SHORTEST)), ",")
        spaced = path.suffix.lower() != ".csv" or any(map(is_file_name, text[:20_000].split()))
        if spaced and 2 * regularity(delimiter)[0] < regularity(" ")[0]:
            text, delimiter = re.sub(r"(?m)^ +| +$", "", text), " "
        return rows(delimiter, text), delimiter
    except csv.Error as error:
        raise UserError(f"{path} is not a table ({error}). Look for an unclosed quote.") from error


def split_workbook(path: Path) -> list[list[str]]:
    open_archive(path).close()
    with reading(path, "an Excel workbook"):
        sheet = pd.read_excel(path, header=None, dtype=object, na_filter=False, engine="openpyxl")
    # A trailing zero keeps a stored 1.234 from looking like a grouped thousand.
    return [
        [
            f"{cell!r}0" if isinstance(cell, float) and re.fullmatch(r".*\.\d{3}", repr(cell)) else str(cell)
            for cell in row
        ]
        for row in sheet.to_numpy().tolist()
    ]


def read_records(path: Path) -> Table:
    """JSON objects, a line each or in one list. Numbers keep their digits."""
    text = text_of(path)
    with reading(path, "JSON with an object for each image"):
        lines = {1: text} if text.lstrip().startswith("[") else dict(enumerate(text.split("\n"), 1))
        records = {number: json.loads(line, parse_float=str) for number, line in lines.items() if line.strip()}
        records = dict(enumerate(records[1], 1)) if isinstance(records.get(1), list) else records
        if not records or not all(isinstance(each, dict) for each in records.values()):
            raise ValueError("it holds something else")
    rows = [{name.strip(): as_cell(value) for name, value in each.items()} for each in records.values()]
    return Table(path, pd.DataFrame(rows, list(records), dtype=object).fillna(""), "")


def read_parquet(path: Path) -> Table:
    from pyarrow.parquet import read_metadata  # Slow to import.

    with reading(path, "a Parquet file"):
        if (about := read_metadata(path)).num_rows * about.num_columns > MAX_CELLS:
            raise UserError(f"{path} has over {MAX_CELLS:,} cells, the limit for a table. Save its numbers as .npy.")
        return Table.of_frame(pd.read_parquet(path), path)


def is_axis_row(row: list[str], below: list[list[str]]) -> bool:
    """Whether numbers head a signal's columns: they rise or fall steadily, as the values beneath do not."""

    def steady(cells: list[str]) -> bool:
        return is_monotonic(np.array([place(cell) for cell in cells]))

    return len(row) >= SHORTEST and steady(row) and not any(map(steady, below[:3]))


def is_data(row: list[str], below: list[list[str]]) -> bool:
    """Whether a first row is no header: it names a file, or each of its cells has the form of one beneath it."""

    def form(cell: str) -> str:
        return "0" if re.fullmatch(NUMBER, cell.replace(",", ".")) else re.sub(r"\d+", "0", cell)

    others = [other for other in below[:1000] if other != row or len(row) == 1]
    alike = (any(form(cell) == form(*other[at : at + 1] or [""]) for other in others) for at, cell in enumerate(row))
    return any(map(is_file_name, row)) or (bool(row[0]) and all(alike) and not is_axis_row(row, below))


def is_header(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row holds no number and no file name, and none of its words comes again in its column."""
    again = any(word == cell for other in below[:1000] for word, cell in zip(row, other, strict=False) if word)
    return not again and not any(re.fullmatch(rf"{NUMBER}|.*\.\w{{3,4}}", cell) for cell in row)


def read_table(path: Path) -> Table:
    if not path.is_file():
        raise UserError(f"{path} does not exist.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(
            f"{path} is larger than {MAX_BYTES >> 20} MB, the limit for a table. Drop the columns that you don't need."
        )
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return read_records(path)
    if path.suffix.lower() == ".parquet":
        return read_parquet(path)
    raw, delimiter = (split_workbook(path), "") if path.suffix.lower() == ".xlsx" else split_text(path)
    stripped = ([cell.strip() for cell in row] for row in raw)
    rows = {number: row for number, row in enumerate(stripped, 1) if any(row)}
    filled = {number: sum(map(bool, row)) for number, row in rows.items()}
    if all(len(row) == 2 for row in rows.values()):  # pandas' `,name` is a header, though it fills one cell.
        filled |= {number: 2 for number, row in rows.items() if not row[0]}
    # Title lines fill one cell, or fewer cells than a header; a header may lack only an index column's name.
    widest = max(filled.values(), default=0)
    first = next((number for number in rows if filled[number] >= max(min(2, widest), widest - 1)), None)
    second = next((number for number in rows if first and number > first), None)
    if first and second and filled[first] < filled[second] and rows[first][0] and not rows[second][0].isdecimal():
        first = second if is_header(rows[second], [row for number, row in rows.items() if number > second]) else first
    if first is None or first == max(rows):
        raise UserError(f"{path} needs a header, and at least one row under it.")
    header, body = rows[first], {number: row for number, row in rows.items() if number > first}
    has_header = not is_data(header, list(body.values()))
    if not has_header:
        width, body = max(map(len, rows.values())), {first: header} | body
        header = [f"column{number}" for number in range(1, width + 1)]
        aloud(f"{path.name} has no header, so its columns are called column1 to column{width}.")
    if all(len(row) == len(header) + 1 and row[-1] for row in body.values()):
        header = ["", *header]  # R leaves out the name of its row labels.
    for number, row in body.items():
        if any(row[len(header) :]):
            raise UserError(
                f"{path}, row {number}: it has more cells than the header. "
                f"Put quotes round any cell that holds '{delimiter}'."
            )
    names = [name or f"Unnamed: {i}" for i, name in enumerate(header)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"{path} has two columns called '{twice[0]}'. Rename one.")
    padded = [(row + [""] * len(names))[: len(names)] for row in body.values()]
    cells = pd.DataFrame(padded, index=list(body), columns=names, dtype=object)
    empty = tuple(number for number, row in enumerate(raw, 1) if row and number > first and number not in rows)
    return Table(path, cells[~(cells == header).all(axis=1)], delimiter, has_header=has_header, empty=empty)
