"""Tables with a row for each example: its features, and beside them its name, labels, subject and split."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from gvae_cli.core import Attribute
from gvae_cli.core.errors import UserError, aloud, choose, counted, some
from gvae_cli.data import arrays
from gvae_cli.data.asides import read_features
from gvae_cli.data.column import Column
from gvae_cli.data.config import DataConfig, Feature, Preprocess
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.features import as_vectors, column_of, decimals_of, is_far, vectors_for, with_spans
from gvae_cli.data.joins import INDEX_NAME, KEY_NAME
from gvae_cli.data.kinds import CLASSES, FEWEST, is_date, is_identifier, outliers, why_no_dial
from gvae_cli.data.labels import hint_at_group, join_labels, split_of
from gvae_cli.data.names import is_file_name
from gvae_cli.data.signals import numbered_run, signal_in
from gvae_cli.data.stores import ArrayStore, hashes_of
from gvae_cli.data.tables import Table
from gvae_cli.data.words import folded, words_in

MOST_WORDS = 32


def id_column(table: Table, taken: Collection[str], usual: str | None, training: bool) -> str | None:
    """The one that names the rows. Failing that, a row goes by its number, from 0."""
    named = [name for name in table.cells if folded(name) == folded(usual or "")]
    found = [
        name for name in table.cells if is_identifier(name) or KEY_NAME.fullmatch(name) or "sample" in words_in(name)
    ]
    first = [name for name in table.cells.columns[:training] if not is_date(name, table.cells[name])]
    spare = (name for name in (*named, *table.index_columns, *found, *first) if folded(name) not in map(folded, taken))
    return next((name for name in spare if table.cells[name].is_unique and not table.missing(name).any()), None)


def ids_in(table: Table, preprocess: Preprocess) -> list[str] | None:
    name = id_column(table, [each.name for each in preprocess.features], preprocess.key, training=False)
    return None if name is None else table.cells[name].tolist()


def label_columns(table: Table, config: DataConfig, known: Sequence[Attribute] | None) -> list[str]:
    """Those that are attributes, subjects or the split. Another table may hold some of them."""
    asked = [*config.attrs, *filter(None, [config.group, config.split_column]), *(each.name for each in known or ())]
    if known is None and not config.labels:
        asked = [choose("column", name, table.cells) for name in asked]
    wanted = set(map(folded, [*asked, split_of(table, config)[0] or ""]))
    return [name for name in table.cells if folded(name) in wanted]


def is_serial(column: Column) -> bool:
    """Whole numbers that differ in every row, and run on from each other or are all as long as a record's number."""
    values = column.values
    if column.classes or len(values) < FEWEST or (values % 1 != 0).any() or len(np.unique(values)) < len(values):
        return False
    return np.ptp(values) < 1.25 * len(values) or (values.min() >= 1e5 and values.max() < 3 * values.min())


def why_no_feature(name: str, column: Column) -> str | None:
    if INDEX_NAME.fullmatch(name) or is_serial(column):
        return "it numbers the rows."
    too_many = f"it has over {MOST_WORDS} different words." if len(column.classes) > MOST_WORDS else None
    return why_no_dial(name, column) or too_many


def is_coded(name: str, values: np.ndarray) -> bool:
    """Whether numbers stand for words. Other whole numbers, such as counts and grades, keep their order."""
    distinct = np.unique(values[~np.isnan(values)])
    named = set(words_in(name)) & CLASSES - {"stage", "grade"} and len(distinct) <= MOST_WORDS
    return len(distinct) == 2 or bool(named and not (distinct % 1).any())


def slips_in(values: np.ndarray) -> np.ndarray:
    """Outliers, but only those that the range of the rest will show again in a later reading."""
    odd = outliers(values)
    while odd.any() and not (far := is_far(values, np.nanmin(values[~odd]), np.nanmax(values[~odd])))[odd].all():
        odd &= far
    return odd


def without_slips(table: Table, columns: dict[str, Column]) -> dict[str, Column]:
    odd = {name: found for name, each in columns.items() if not each.classes and (found := slips_in(each.values)).any()}
    if slips := [
        f"{table.cells[name][row]} in row {row} of '{name}'" for name in odd for row in table.cells.index[odd[name]]
    ]:
        aloud(
            f"Taking {counted(len(slips), 'value')} far from all others as missing: {some(slips, 4)}. "
            "Correct that, or keep it with --opt data.outliers=keep."
        )
    return columns | {
        name: replace(columns[name], values=np.where(odd[name], np.nan, columns[name].values)) for name in odd
    }


def first_reading(table: Table, name: str, kind: str | None) -> Column:
    as_words = kind != "continuous" and (kind or is_identifier(name) or is_date(name))
    column = column_of(table, name, "names" if as_words else kind)
    if any(map(is_file_name, column.classes[:100])) and column.is_names:
        raise UserError(
            f"The column '{name}' of {table.path} names images. Give --data their folder, and this table as "
            f"--labels; or, to train on its other columns, pass --opt data.ignore={name}."
        )
    return column


def signal_among(columns: dict[str, Column], config: DataConfig) -> list[str]:
    if not (numeric := [name for name, each in columns.items() if not each.classes and not INDEX_NAME.fullmatch(name)]):
        return []
    if config.scale == "shared" and not numbered_run(numeric):
        return numeric
    return [numeric[at] for at in signal_in(np.stack([columns[name].values for name in numeric], 1), numeric, config)]


def as_feature(name: str, column: Column, is_typed: bool, config: DataConfig) -> Column | None:
    if is_typed and column.varies(np.arange(len(column.values))):
        return column
    if not (reason := why_no_feature(name, column)):
        return column.as_classes() if not column.classes and is_coded(name, column.values) else column
    aloud(f"'{name}' is no feature: {reason}")
    if config.group is None and is_identifier(name, column.classes) and 2 < len(column.classes) < len(column.values):
        hint_at_group(name)
    return None


def feature_columns(table: Table, names: list[str], config: DataConfig) -> tuple[dict[str, Column], list[str]]:
    """The columns that are features, and the names of those that make a signal, which stand together."""
    kinds = {folded(name): kind for name, kind in config.types.items()}
    read = {name: first_reading(table, name, kinds.get(folded(name))) for name in names}
    signal = {name: read[name] for name in signal_among(read, config)}
    rest = ((name, as_feature(name, read[name], folded(name) in kinds, config)) for name in names if name not in signal)
    others = {name: column for name, column in rest if column}
    others = without_slips(table, others) if config.outliers == "skip" else others
    before = {name: others[name] for name in takewhile(lambda name: name not in signal, names) if name in others}
    return before | signal | others, list(signal)


def measured(table: Table, names: list[str], config: DataConfig) -> tuple[np.ndarray, Preprocess]:
    columns, signal = feature_columns(table, names, config)
    if not columns:
        raise UserError(f"{table.path} has no column that could be a feature. A table of labels goes with --labels.")
    shared = decimals_of(np.array([columns[name].values for name in signal]).ravel()) if signal else None
    features = tuple(
        Feature(
            name=name,
            classes=each.classes,
            unit=each.unit,
            decimals=decimals_of(each.values) if shared is None or name not in signal else shared,
        )
        for name, each in columns.items()
    )
    start = next((span.start for each, span in with_spans(features) if each.name in signal[:1]), 0)
    vectors, key = as_vectors(columns.values()), id_column(table, [*columns, *config.attrs], config.key, training=True)
    preprocess = arrays.vector_ranges(vectors, range(start, start + len(signal)), str(table.path))
    return vectors, preprocess.model_copy(update={"features": features, "key": key, "fixed": config.outliers == "keep"})


def read(config: DataConfig, like: Preprocess | None, known: Sequence[Attribute] | None) -> Dataset:
    table = read_features(Path(config.source)).spelled_as(each.name for each in known or ())
    if config.crop or config.image_size:
        raise UserError(f"{table.path.name} holds features, which have no size. Leave out --crop and --image-size.")
    labels = label_columns(table, config, known)
    if like is None:
        unused = {
            *labels,
            *table.index_columns,
            *(choose("column", name, table.cells) for name in (*config.ignore, *filter(None, [config.key]))),
        }
        for name in () if config.labels else config.types:
            choose("column", name, table.cells)
        vectors, preprocess = measured(table, [name for name in table.cells if name not in unused], config)
    else:
        vectors, preprocess = vectors_for(table, like), like
        if both := [each.name for each in like.features if folded(each.name) in map(folded, config.attrs)]:
            raise UserError(f"The model has '{both[0]}' as a feature, so it can't become a dial. Train a new model.")
    examples = arrays.whole_array(vectors, arrays.value_range(vectors, preprocess, str(table.path)), preprocess, "").x
    hashes = hashes_of(ArrayStore(vectors.astype(np.float32)), quantised=False)
    data = Dataset(table.path.name, ArrayStore(examples), preprocess, ids=ids_in(table, preprocess), hashes=hashes)
    if not labels:
        return data
    here = set(map(folded, labels))
    own = {
        "attrs": tuple(name for name in (*config.attrs, *(each.name for each in known or ())) if folded(name) in here),
        "types": {name: kind for name, kind in config.types.items() if folded(name) in here},
        "split_column": config.split_column if folded(config.split_column or "") in {"", *here} else "",
        "group": config.group and next((name for name in labels if folded(name) == folded(config.group)), None),
        "key": None,
    }
    return join_labels(data, config.model_copy(update=own), known, [replace(table, cells=table.cells[labels])])
