"""Tables with a row for each example: its features, and beside them its name, labels, subject and split."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gvae_cli.core import Attribute
from gvae_cli.core.errors import UserError, aloud, choose, counted, some
from gvae_cli.data import arrays
from gvae_cli.data.column import Column
from gvae_cli.data.config import DataConfig, Feature, Preprocess
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.features import as_vectors, column_of, decimals_of, vectors_for, with_spans
from gvae_cli.data.joins import INDEX_NAME, KEY_NAME
from gvae_cli.data.kinds import CLASSES, is_date, is_identifier, outliers, why_no_dial
from gvae_cli.data.labels import hint_at_group, join_labels, split_of
from gvae_cli.data.names import is_file_name
from gvae_cli.data.signals import numbered_run, signal_in
from gvae_cli.data.stores import ArrayStore, hashes_of
from gvae_cli.data.tables import Table, read_table
from gvae_cli.data.words import folded, words_in

MOST_WORDS = 32


def id_column(table: Table, config: DataConfig, features: Sequence[Feature]) -> str | None:
    """The one that names the rows. Failing that, a row goes by its number, from 0."""
    taken = {folded(name) for name in (*(each.name for each in features), *config.attrs)}
    named = [name for name in table.cells if folded(name) == folded(config.key or "")]
    found = [
        name for name in table.cells if is_identifier(name) or KEY_NAME.fullmatch(name) or "sample" in words_in(name)
    ]
    for name in (*named, *found, table.cells.columns[0]):
        if folded(name) not in taken and table.cells[name].is_unique and not table.missing(name).any():
            return name
    return None


def ids_in(table: Table, config: DataConfig, preprocess: Preprocess) -> list[str] | None:
    return table.cells[name].tolist() if (name := id_column(table, config, preprocess.features)) else None


def label_columns(table: Table, config: DataConfig, known: Sequence[Attribute] | None) -> list[str]:
    """Those that are attributes, subjects or the split. Another table may hold some of them."""
    asked = [*config.attrs, *filter(None, [config.group, config.split_column]), *(each.name for each in known or ())]
    if known is None and not config.labels:
        asked = [choose("column", name, table.cells) for name in asked]
    wanted = set(map(folded, [*asked, split_of(table, config)[0] or ""]))
    return [name for name in table.cells if folded(name) in wanted]


def why_no_feature(name: str, column: Column) -> str | None:
    if INDEX_NAME.fullmatch(name):
        return "it counts the rows."
    too_many = f"it has over {MOST_WORDS} different words." if len(column.classes) > MOST_WORDS else None
    return why_no_dial(name, column) or too_many


def is_coded(name: str, values: np.ndarray) -> bool:
    """Whether numbers stand for words. Other whole numbers, such as counts and grades, keep their order."""
    distinct = np.unique(values[~np.isnan(values)])
    named = set(words_in(name)) & CLASSES - {"stage", "grade"} and len(distinct) <= MOST_WORDS
    return len(distinct) == 2 or bool(named and not (distinct % 1).any())


def feature_columns(table: Table, names: list[str], config: DataConfig) -> tuple[dict[str, Column], list[str]]:
    """The columns that are features, and the names of those that make a signal."""
    kinds = {folded(name): "continuous" if kind == "continuous" else "names" for name, kind in config.types.items()}
    columns, slips = dict[str, Column](), list[str]()
    for name in names:
        columns[name] = column_of(
            table, name, kinds.get(folded(name), "names" if is_identifier(name) or is_date(name) else None)
        )
        if any(map(is_file_name, columns[name].classes[:100])) and columns[name].is_names:
            raise UserError(
                f"The column '{name}' of {table.path} names images. Give --data their folder, and this table as "
                f"--labels; or, to train on its other columns, pass --opt data.ignore={name}."
            )
    numeric = [name for name in names if not columns[name].classes and not INDEX_NAME.fullmatch(name)]
    values = np.array([columns[name].values for name in numeric]).reshape(len(numeric), len(table.cells)).T
    signal = [numeric[at] for at in signal_in(values, numeric, config)]
    if config.scale == "shared" and not numbered_run(numeric):
        signal = numeric
    for name in sorted(set(names).difference(signal), key=names.index):
        column, typed = columns.pop(name), folded(name) in kinds
        if reason := None if typed and column.varies(np.arange(len(table.cells))) else why_no_feature(name, column):
            aloud(f"'{name}' is no feature: {reason}")
            if (
                config.group is None
                and is_identifier(name, column.classes)
                and 2 < len(column.classes) < len(table.cells)
            ):
                hint_at_group(name)
        elif not (typed or column.classes) and is_coded(name, column.values):
            columns[name] = column.as_classes()
        elif not column.classes and config.outliers == "skip" and (odd := outliers(column.values)).any():
            slips += [f"{table.cells[name][row]} in row {row} of '{name}'" for row in table.cells.index[odd]]
            columns[name] = replace(column, values=np.where(odd, np.nan, column.values))
        else:
            columns[name] = column
    if slips:
        aloud(
            f"Taking {counted(len(slips), 'value')} far from all others as missing: {some(slips, 4)}. "
            "Correct that, or keep it with --opt data.outliers=keep."
        )
    order = [name for name in names if name in columns]
    if signal:  # Its values stand together.
        first = order.index(signal[0])
        order[first:] = [*signal, *(name for name in order[first:] if name not in set(signal))]
    return {name: columns[name] for name in order}, signal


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
    vectors = as_vectors(columns.values())
    preprocess = arrays.vector_ranges(vectors, range(start, start + len(signal)), str(table.path))
    return vectors, preprocess.model_copy(update={"features": features, "fixed": config.outliers == "keep"})


def read(config: DataConfig, like: Preprocess | None, known: Sequence[Attribute] | None) -> Dataset:
    table = read_table(Path(config.source)).spelled_as(each.name for each in known or ())
    if config.crop or config.image_size:
        raise UserError(f"{table.path.name} holds features, which have no size. Leave out --crop and --image-size.")
    labels = label_columns(table, config, known)
    if like is None:
        unused = {
            *labels,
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
    data = Dataset(
        table.path.name, ArrayStore(examples), preprocess, ids=ids_in(table, config, preprocess), hashes=hashes
    )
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
