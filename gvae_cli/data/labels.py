"""Adds the labels of tables to a data set, and settles which columns are its attributes, subjects and split."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gvae_cli.core import Attribute
from gvae_cli.core.errors import UserError, aloud, choose, counted, some
from gvae_cli.data.cells import cells_of, has_third_answer, interpret, tags_in
from gvae_cli.data.column import Column
from gvae_cli.data.config import DataConfig
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.joins import INDEX_NAME, Join, join, no_key, without_spare_rows
from gvae_cli.data.kinds import is_date, is_identifier, sides_in, why_no_dial
from gvae_cli.data.metadata import from_its_folder
from gvae_cli.data.splits import with_sides
from gvae_cli.data.tables import Table, fault, read_table
from gvae_cli.data.words import folded, side_named, without_side

MOST_FOLDER_CLASSES = 32
TABLE_WORDS = {"labels", "label", "y", "meta", "metadata", "annotations", "list", "df", "truth", "split"}


def split_of(table: Table, config: DataConfig) -> tuple[str | None, pd.Series]:
    """The column that gives each row's split, and that split."""
    found = {}
    for name, cells in table.cells.items():
        named = folded(name) == folded(config.split_column or "")
        possible = named or (config.split_column is None and name not in config.attrs and cells.nunique() < 12)
        if possible and (sides := sides_in(name, set(cells[~table.missing(name)]), named, config.test_values)):
            found[name] = cells.map(sides).astype(object)
    if len({tuple(sides.fillna("")) for sides in found.values()}) > 1:
        raise UserError(f"In {table.path}, any of {some(found)} could be the split. Pick one with --split-column.")
    return next(iter(found.items()), (None, pd.Series(None, table.cells.index, dtype=object)))


def with_tags(
    tables: list[Table], config: DataConfig, known: Sequence[str]
) -> tuple[list[Table], dict[str, list[str]]]:
    """Each column of tags, such as `spot|ring`, becomes a binary column a tag. Also gives those columns' names."""
    every = list(dict.fromkeys(name for table in tables for name in table.cells))
    lacking, made = {folded(name) for name in known if name not in every}, dict[str, list[str]]()
    for name in every:
        if name in known or folded(name) in map(folded, [*config.types, config.group or ""]):
            continue
        texts = pd.concat(
            {at: each.cells[name][~each.missing(name)] for at, each in enumerate(tables) if name in each.cells}
        )
        sure = bool(lacking) and any({each, f"{folded(name)}_{each}"} & lacking for each in map(folded, texts.unique()))
        if (tags := tags_in(texts, sure)) is None:
            continue
        taken = {folded(each) for each in (*every, "class", *(new for own in made.values() for new in own))}
        columns = {f"{name}_{tag}" if tag in taken else tag: tag for tag in sorted(set[str]().union(*tags))}
        for at, own in tags.groupby(level=0):
            added = {new: own[at].map(lambda held, tag=tag: str(tag in held)) for new, tag in columns.items()}
            tables[at] = replace(tables[at], cells=tables[at].cells.assign(**added).fillna(""))
        made[name] = list(columns)
    return tables, made


def per_image(joins: Sequence[Join], name: str, cells: pd.DataFrame, column: Column, count: int) -> Column:
    """Rows may repeat an image, as long as they agree."""
    images = pd.concat({str(each.table.path): each.images for each in joins})
    labels = pd.Series(column.values, cells.index).reindex(images.index)
    known = (
        pd.DataFrame({"image": images.to_numpy(), "label": labels.to_numpy()}, images.index).dropna().drop_duplicates()
    )
    if len(clash := known[known.duplicated("image")]):
        path, row = known.index[known["image"] == clash["image"].iloc[0]][0]
        earlier = f"row {row}" + f" of {path}" * (path != clash.index[0][0])
        raise fault(clash.index[0], name, f"it disagrees with {earlier} about the same image. Keep one of them")
    values = np.full(count, np.nan)
    values[known["image"]] = known["label"]
    return replace(column, values=values)


def read_column(joins: Sequence[Join], name: str, count: int, kind: str | None, **how: bool) -> Column:
    cells = cells_of([each.table for each in joins], name)
    return per_image(joins, name, cells, interpret(cells, name, kind, **how), count)


def side_by_name(table: Table, tables: Sequence[Table]) -> str | None:
    """As in `test.csv`, or in `cells_test.csv` beside `cells_train.csv`; but not `blood_test.csv`."""
    rest = without_side(table.path.stem)
    fellows = sum(without_side(each.path.stem) == rest for each in tables)
    return side_named(table.path.stem) if fellows > 1 or rest <= TABLE_WORDS else None


def joined(
    tables: list[Table], data: Dataset, config: DataConfig, training: bool
) -> tuple[Dataset, list[Join], set[str | None]]:
    """The data with its subjects and split, each table's join, and the columns that those used up.

    A table of subjects may need another to say whose each image is, and so is tried again.
    """
    joins, used, sides = list[Join](), set[str | None](), list[pd.Series]()
    for attempt, table in [*((0, each) for each in tables), *((1, each) for each in tables)]:
        if any(each.table.path == table.path for each in joins):
            continue
        column, own = split_of(table, config)
        if column is None and config.split_column is None:
            own = pd.Series(side_by_name(table, tables), table.cells.index, dtype=object)
        if (found := join(table, data, config, own, training)) is None:
            if attempt:
                raise no_key(table, data, config)
            continue
        joins.append(without_spare_rows(found, data))
        used |= {found.key, column}
        for value in config.test_values if column and training else ():
            choose(f"value of '{column}'", value, set(table.cells[column]) - {""})
        if column or (len(tables) > 1 and not data.splits):
            sides.append(pd.Series(own[found.images.index].to_numpy(), found.images.to_numpy()).dropna())
        if config.group and config.group in table.cells:
            data = replace(data, groups=read_column(joins, config.group, len(data.store), "names"))
    return with_sides(data, pd.concat(sides)) if sides else data, joins, used


def combined(name: str, own: Column | None, table: Column) -> Column:
    """A table adds to the labels that folders give under the same name, or replaces them if it has other classes."""
    if own is None:
        return table
    if not set((table := table.respelled(own.classes)).classes) & set(own.classes):
        aloud(f"The table's column '{name}' takes the place of the data's own.")
        return table
    pairs = list(zip(own.names(), table.names(), strict=True))
    if clashes := [pair for pair in pairs if all(pair) and pair[0] != pair[1]]:
        raise UserError(
            f"The table and the data disagree on '{name}' for {counted(len(clashes), 'image')}: one is "
            f"'{clashes[0][0]}' in the data and '{clashes[0][1]}' in the table. Correct one, or rename the column."
        )
    return Column.of_names([first or second for first, second in pairs])


def read_tables(config: DataConfig, known: Sequence[Attribute]) -> list[Table]:
    tables, names = list[Table](), [*(each.name for each in known), *filter(None, [config.group])]
    for path in dict.fromkeys(config.labels):
        tables.append(from_its_folder(read_table(Path(path).expanduser()), Path(config.source)).spelled_as(names))
        names += list(tables[-1].cells)
    return tables


def wanted(
    config: DataConfig, every: Collection[str], known: Sequence[Attribute] | None
) -> tuple[list[str], dict[str, str]]:
    """The columns that were asked for, and the kinds that are settled. A later table need not have them all."""
    if known is None:
        for name in filter(None, [config.key, config.split_column]):
            choose("column", name, every)
    present = {name.casefold() for name in every}
    given = [name for name in (*config.attrs, *config.types) if known is None or name.casefold() in present]
    kinds: dict[str, str] = {
        choose("column", name, every): kind for name, kind in config.types.items() if name in given
    }
    kinds |= {each.name: "names" if each.classes else "continuous" for each in known or ()}
    return [choose("attribute", name, every) for name in config.attrs if name in given], kinds


def require_same_units(columns: dict[str, Column], known: Sequence[Attribute]) -> None:
    for each in known:
        if each.name in columns and (column := columns[each.name]).in_other_unit_than(each.unit):
            raise UserError(
                f"The labels give '{each.name}' in {column.unit}, but the model has it in {each.unit}. Convert them."
            )


def join_labels(
    data: Dataset, config: DataConfig, known: Sequence[Attribute] | None, tables: list[Table] | None = None
) -> Dataset:
    """Add the columns that `attrs` picks, or all that could be attributes. A model's `known` ones keep their kinds."""
    tables, features = tables or read_tables(config, known or ()), {each.name for each in data.preprocess.features}
    config = config.model_copy(
        update={"types": {key: kind for key, kind in config.types.items() if key not in features}}
    )
    how = {"third_answer": has_third_answer(tables), "skip_outliers": config.outliers == "skip"}
    data, joins, used = joined(tables, data, config, training=known is None)
    tables, tags = with_tags([each.table for each in joins], config, [each.name for each in known or ()])
    joins = [replace(each, table=table) for each, table in zip(joins, tables, strict=True)]
    listed = list(dict.fromkeys(name for table in tables for name in table.cells))
    spare = [name for name in listed if name not in {*used, config.group, *tags} and not INDEX_NAME.fullmatch(name)]
    asked, kinds = wanted(config, dict.fromkeys([*listed, *data.columns]), known)
    asked = [each for name in asked for each in tags.get(name, [name])]

    columns, read = dict(data.columns), dict[str, Column]()
    for name in (name for name in (asked if config.attrs else spare) if name in listed):
        kind = kinds.get(name) or ("categorical" if is_identifier(name) or is_date(name) else None)
        try:
            read[name] = read_column(joins, name, len(data.store), kind, **how)
        except UserError as error:
            if known is None or name in kinds:
                raise
            aloud(f"Leaving out a column that the model has no dial for. {error}")
            continue
        if not (asked or name in kinds) and (reason := why_no_dial(name, read[name])):
            aloud(f"Leaving out the column '{name}': {reason}")
        else:
            columns[name] = combined(name, data.columns.get(name), read[name])
    require_same_units(columns, known or ())
    if known is None:
        say_unused(joins, spare, asked, config)
    attrs = asked or [*folder_class(data, read | columns), *(name for name in spare if name in columns)]
    measures = {name: measure for name, measure in data.measures.items() if columns[name] is data.columns[name]}
    return replace(data, columns=columns, default_attrs=tuple(dict.fromkeys(attrs)), measures=measures)


def say_unused(joins: Sequence[Join], spare: list[str], asked: list[str], config: DataConfig) -> None:
    if asked and (unused := [name for name in spare if name not in asked]):
        aloud(f"Leaving out {counted(len(unused), 'column')} that --attrs does not name: {some(unused, 6)}.")
    for name in spare if config.group is None else ():
        cells = pd.concat([each.table.cells[name] for each in joins if name in each.table.cells])
        if is_identifier(name, cells.unique()) and 2 < cells.nunique() < len(cells):
            hint_at_group(name)


def hint_at_group(name: str) -> None:
    flag = f"'{name}'" if " " in name else name
    aloud(f"Several examples share a '{name}'. To keep each subject on one side of the split, pass --group {flag}.")


def folder_class(data: Dataset, columns: dict[str, Column]) -> list[str]:
    """The folders' class joins a table's attributes, unless it says what a column does."""
    if not data.from_folders or (own := columns.get("class")) is None:
        return []
    others = [each for name, each in columns.items() if name != "class" and each.classes]
    if len(own.classes) > MOST_FOLDER_CLASSES:
        aloud(f"The {len(own.classes):,} folders are too many to be classes with a dial, unless --attrs names 'class'.")
        return []
    return [] if any(own.is_same_partition(each) for each in others) else ["class"]
