"""Joins a table of labels to the images, and works out what kind each attribute is."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gvae_cli.core.dial import TRUTH
from gvae_cli.core.errors import UserError, choose, some
from gvae_cli.data.config import DataConfig
from gvae_cli.data.dataset import Column, Dataset
from gvae_cli.data.pixels import SUFFIXES
from gvae_cli.data.tables import PLAIN, Table, read_table

log = logging.getLogger(__name__)

MOST_CODES = 10
"""A column of whole numbers with at most this many values holds class codes, not measurements."""
KEY_NAME = re.compile(r"file|image|img|path|photo|picture|scan|^name$|^id$", re.IGNORECASE)
INDEX_NAME = re.compile(r"Unnamed: \d+|index|#", re.IGNORECASE)


def normal(name: str) -> str:
    return unicodedata.normalize("NFC", name.replace("\\", "/")).removeprefix("./")


def stem(name: str) -> str:
    start, dot, suffix = name.rpartition(".")
    return start if dot + suffix.lower() in SUFFIXES else name


class Names:
    """Finds images by the ways in which a table may name them, the most exact way first."""

    def __init__(self, ids: Sequence[str]) -> None:
        self.exact: dict[str, list[int]] = {}
        self.folded: dict[str, list[int]] = defaultdict(list)
        self.tails: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(map(normal, ids)):
            self.exact[name] = [index]
            self.folded[stem(name.casefold())].append(index)
            parts = stem(name.casefold()).split("/")
            for depth in range(1, len(parts)):
                self.tails["/".join(parts[depth:])].append(index)
            if re.fullmatch(r"0\d+", parts[-1]):  # Spreadsheets drop leading zeros.
                self.tails[parts[-1].lstrip("0") or "0"].append(index)

    def find(self, cell: str) -> list[int]:
        name = normal(cell)
        folded = stem(name.casefold())
        if found := self.exact.get(name) or self.folded.get(folded) or self.tails.get(folded):
            return found
        return self.find(name.partition("/")[2]) if self.is_below(name) else []

    def is_below(self, name: str) -> bool:
        """Whether some tail of a longer path, such as an absolute one, is an image's whole name."""
        parts = stem(name.casefold()).split("/")
        return any("/".join(parts[depth:]) in self.folded for depth in range(1, len(parts)))


def key_column(table: Table, names: Names, config: DataConfig) -> str | None:
    """The column that names the images. A column of row numbers can match numbered files by accident."""
    if config.key:
        return choose("column", config.key, table.cells)
    sample = table.cells.iloc[:: max(1, len(table.cells) // 500)]
    hits = {
        name: len({tuple(found) for cell in cells if (found := names.find(cell))}) for name, cells in sample.items()
    }
    best = [name for name, count in hits.items() if count and 2 * count > max(hits.values())]
    for preferred in (
        [name for name in best if any(stem(cell) != cell for cell in sample[name])],
        [name for name in best if KEY_NAME.search(name) and name.casefold() != "id"],
        [name for name in best if KEY_NAME.search(name)],
        [name for name in best if not INDEX_NAME.fullmatch(name) and 2 * hits[name] > len(sample)],
        [name for name in best if 2 * hits[name] > len(sample)],
    ):
        if len({tuple(tuple(names.find(cell)) for cell in sample[name]) for name in preferred}) > 1:
            raise UserError(
                f"In {table.path}, any of {some(preferred)} could name the images. Pick one with --opt data.key=NAME."
            )
        if preferred:
            return preferred[0]
    return None


def match_rows(table: Table, data: Dataset, config: DataConfig) -> tuple[np.ndarray, str | None]:
    """Each row's image, and the column that said so. Arrays have no names: they go by an id column, or in order."""
    ids = data.ids_of(np.arange(len(data.store)))
    names = Names(ids)
    if data.ids is None and not config.key:
        key = next((name for name in table.cells if name.casefold() in ("id", "index")), None)
        if key is None:
            if len(table.cells) != len(ids):
                raise UserError(
                    f"{table.path} has {len(table.cells):,} rows for {len(ids):,} examples. "
                    "Give a row to each, in order, or add a column 'id' that counts them from 0."
                )
            return np.arange(len(ids)), None
        if table.numbers(key).min() > 0 and table.numbers(key).max() >= len(ids):
            raise UserError(f"{table.path}: '{key}' must count the examples from 0. To join in order, rename it.")
    elif (key := key_column(table, names, config)) is None:
        raise UserError(
            f"No column of {table.path} names the images in '{data.name}', such as {ids[0]}. "
            f"Its columns: {some(table.cells)}."
        )
    found = table.cells[key].map(names.find)
    if len(bad := found[found.map(len) != 1]):
        cell, matches = table.cells[key][bad.index[0]], bad.iloc[0]
        problem = (
            f"could be any of {some(ids[i] for i in matches)}" if matches else f"matches no image in '{data.name}'"
        )
        raise table.fault(bad.index[0], key, f"'{cell}' {problem}. Correct or remove such rows ({len(bad):,} in all)")
    return np.array([each[0] for each in found]), key


def interpret(table: Table, name: str, kind: str | None) -> Column:
    """One label for each row of the table."""
    text, missing, numbers = table.cells[name], table.missing(name), table.numbers(name)
    words = text[~missing & numbers.isna()]
    tidy = text.where(numbers.isna(), numbers.map(lambda number: f"{number:z.15g}"))[~missing]
    folded = tidy.map(lambda cell: " ".join(normal(cell).translate(PLAIN).casefold().split()).rstrip(".\0"))
    truths = set(folded) <= TRUTH.keys() and not {"0", "-1"} <= set(folded)
    if kind is None and not truths and numbers.count():
        codes = numbers.nunique() <= 2 or (numbers.nunique() <= MOST_CODES and (numbers.dropna() % 1 == 0).all())
        if (words.empty or numbers.count() > len(words)) and not (codes and (words.empty or words.duplicated().any())):
            kind = "continuous"
    if kind == "continuous":
        if len(words):
            remedy = f"Correct or empty the cell, or pass --type {name}=categorical"
            raise table.fault(words.index[0], name, f"'{words.iloc[0]}' is not a number. {remedy}")
        return Column(numbers.to_numpy())
    if truths:
        return Column(folded.map(TRUTH).astype(float).reindex(text.index).to_numpy(), ("false", "true"))
    spelling = tidy.groupby(folded).transform(lambda same: same.mode().iloc[0]).reindex(text.index)
    column = Column.of_names([cell if isinstance(cell, str) else None for cell in spelling])
    if kind == "binary" and len(column.classes) > 2:
        raise UserError(f"{table.path}: column '{name}' can't be binary, as it holds {some(column.classes)}.")
    return column


def per_image(table: Table, name: str, column: Column, images: np.ndarray, count: int) -> Column:
    """Rows may repeat an image, as long as they agree."""
    known = pd.DataFrame({"image": images, "label": column.values}, index=table.cells.index).dropna()
    known = known.drop_duplicates()
    if len(clash := known[known.duplicated("image")]):
        earlier = known.index[known["image"] == clash["image"].iloc[0]][0]
        raise table.fault(
            clash.index[0], name, f"it disagrees with row {earlier} about the same image. Keep one of them"
        )
    values = np.full(count, np.nan)
    values[known["image"]] = known["label"]
    return Column(values, column.classes)


def join_labels(data: Dataset, config: DataConfig) -> Dataset:
    """Add the columns that `attrs` picks or, if it picks none, all that could be attributes."""
    table = read_table(Path(config.labels or ""))
    images, key = match_rows(table, data, config)

    def read(name: str, kind: str | None) -> Column:
        return per_image(table, name, interpret(table, name, kind), images, len(data.store))

    kinds = {
        choose("column", name, dict.fromkeys([*table.cells, *data.columns])): kind
        for name, kind in config.types.items()
    }
    group = config.group and choose("column", config.group, dict.fromkeys([*table.cells, *data.columns]))
    wanted = [choose("attribute", name, dict.fromkeys([*table.cells, *data.columns])) for name in config.attrs]
    if not wanted:
        wanted = [
            name
            for name in table.cells
            if name not in (key, group) and not INDEX_NAME.fullmatch(name) and name.casefold() != "id"
        ]
    columns = {name: read(name, kinds.get(name)) for name in wanted if name in table.cells}
    if not config.attrs:
        for name, column in list(columns.items()):
            if column.is_names:
                log.info("Leaving out the column '%s', which holds names or notes rather than classes.", name)
                del columns[name]
    groups = read(group, "categorical") if group and group in table.cells else data.groups
    measures = {name: measure for name, measure in data.measures.items() if name not in columns}
    attrs = tuple(name for name in wanted if name in data.columns | columns)
    return replace(data, columns=data.columns | columns, default_attrs=attrs, groups=groups, measures=measures)
