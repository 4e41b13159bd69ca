"""Which rows of a table label which images. A join is certain, or it is refused."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from gvae_cli.core.errors import UserError, aloud, choose, counted, some
from gvae_cli.data.config import DataConfig
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.kinds import MEASURES
from gvae_cli.data.names import Names, by_subject, is_file_name, normal, stem, subjects_in, unpadded
from gvae_cli.data.tables import Table
from gvae_cli.data.words import CONTAINERS, side_named, words_in

KEY_NAME = re.compile(r"((file|image|img|photo|picture|scan)[ _.-]?(name|id|path|file)?|path|name)", re.IGNORECASE)
INDEX_NAME = re.compile(r"Unnamed: \d+|index|idx|row|#", re.IGNORECASE)


@dataclass(frozen=True)
class Join:
    table: Table
    key: str | None
    images: pd.Series
    """Indexed by row. A subject's row comes once for each of its images."""


def key_column(table: Table, names: Names, config: DataConfig) -> str | None:
    """The column that names the images. Any column of numbers can match numbered files by accident."""
    if config.key and config.key.casefold() in map(str.casefold, table.cells):
        return choose("column", config.key, table.cells)
    distinct = {name: cells[cells != ""].unique() for name, cells in table.cells.items()}
    hits = {
        name: len({tuple(found) for cell in cells if (found := names.find(cell)[0])})
        for name, cells in distinct.items()
        if (2 * len(cells) > len(table.cells) and not MEASURES.intersection(words_in(name)))
        or KEY_NAME.fullmatch(name)
        or any(map(is_file_name, cells[:100]))
    }
    files = [name for name in hits if any(map(is_file_name, distinct[name][:100]))]
    most = min(len(table.cells), len(names.ids))
    best = [name for name, count in hits.items() if count and 2 * count > max(hits.values())]
    named = [
        name for name in best if not INDEX_NAME.fullmatch(name) and (2 * hits[name] > most or KEY_NAME.fullmatch(name))
    ]
    unmatched = files or any(KEY_NAME.fullmatch(name) for name in hits)
    for tier in (
        [name for name in best if name in files],
        [] if files else named,
        [] if unmatched else [name for name in best if 2 * hits[name] > most],
    ):
        if len({tuple(tuple(names.find(cell)[0]) for cell in table.cells[name]) for name in tier}) > 1:
            raise UserError(
                f"In {table.path}, any of {some(tier)} could name the images. Pick one with --opt data.key=NAME."
            )
        if tier:
            return tier[0]
    return None


def in_these_folders(table: Table, key: str, names: Names, found: pd.Series, above: pd.Series) -> pd.Series:
    """`found`, without the rows whose path is another file's, as `val/1.png` is beside `train/1.png`."""
    agreement = {folder: names.agreement(folder) for folder in above[found.map(len) > 0].unique()}
    best = max(agreement.values(), default=0)
    for folder, rows in above[found.map(len) > 0].groupby(above):
        checked = (names.is_another_file(table.cells[key][row], found[row][0], table.path) for row in rows.index[:20])
        lesser = agreement[folder] < best and not agreement[folder]
        if agreement[folder] < np.inf and (agreement[folder] < 0 or lesser or any(checked)):
            found = found.mask(above == folder, pd.Series([[]] * len(found), found.index))
    single = pd.DataFrame({"image": found.str[0], "above": above, "agreement": above.map(agreement)}).dropna()
    beaten = single["agreement"] < single.groupby("image")["agreement"].transform("max")
    rivals = single[~beaten & (single["agreement"] < np.inf)].drop_duplicates()
    if len(twice := rivals[rivals.duplicated("image")]):
        problem = f"both it and a row for another folder could be {names.ids[int(twice['image'].iloc[0])]}"
        raise table.fault(twice.index[0], key, f"{problem}. Keep the rows for this folder alone")
    return found.mask(beaten.reindex(found.index, fill_value=False), pd.Series([[]] * len(found), found.index))


def by_name(table: Table, key: str, names: Names, data: Dataset, sides: pd.Series, wary: bool) -> pd.Series:
    """`sides` has each row's split, where the table says, which tells `train/1.png` from `test/1.png`."""
    cells = table.cells[key]
    if names.find(key)[0] and key not in cells.to_numpy():
        raise UserError(f"{table.path} has no header: its first row is for {key}. Add a row of column names.")
    located = cells.map(names.find)
    if (found := located.str[0]).map(len).any():
        found = in_these_folders(table, key, names, found, located.str[1])
    members = {side: set(rows.tolist()) for side, rows in data.splits.items()}
    for row in found.index[found.map(len) > 1]:
        if len(own := [each for each in found[row] if each in members.get(sides[row], ())]) != 1:
            problem = f"'{cells[row]}' could be any of {some(data.ids_of(np.array(found[row])))}"
            raise table.fault(row, key, f"{problem}. Add its folder")
        found[row] = own
    images, elsewhere = found.str[0].dropna().astype(int), side_named(names.root.name)
    if images.empty or (elsewhere and (sides[images.index].fillna(elsewhere) != elsewhere).all()):
        raise UserError(
            f"The rows of {table.path} name other files, such as {cells.iloc[0]}, and not the images in "
            f"'{data.name}', such as {names.ids[0]}. Give --data the folder that they describe."
        )
    above = located.str[1][images.index]
    is_telling = not CONTAINERS.intersection(words_in(above.iloc[0].rpartition("/")[2]))
    numbered = all(stem(each).isdecimal() for each in names.ids)
    if wary and is_telling and numbered and not any(map(names.agreement, above.unique())):
        raise UserError(
            f"The rows of {table.path} name files in {above.iloc[0]}, and only their numbers fit those in "
            f"'{data.name}'. If they are the same files, pass --opt data.key={key}."
        )
    require_no_slip(table, key, names, cells.drop(images.index), set(images))
    return images


def require_no_slip(table: Table, key: str, names: Names, spare: pd.Series, labelled: set[int]) -> None:
    """Rows with no image, beside images with no row, may be the same ones under other names."""

    def squashed(name: str) -> str:
        return re.sub(r"(?<!\d)0+(?=\d)|[\W_]", "", stem(name.casefold().rpartition("/")[2]))

    left = {squashed(name): name for index, name in enumerate(names.ids) if index not in labelled}
    if not left or (spare := spare[spare != ""]).empty:
        return
    for row, cell in spare.items():
        if "/" not in normal(cell) and (near := left.get(squashed(cell))):
            raise table.fault(row, key, f"'{cell}' matches no image. If it means {near}, spell it so")
    numbers = table.numbers(key).dropna()
    shifted = any(all(names.find(f"{each + shift:.0f}")[0] for each in numbers) for shift in (-1, 1))
    if (len(numbers) and shifted) or len(labelled) < min(len(spare), len(left)):
        problem = f"'{spare.iloc[0]}' matches no image, while {min(left.values())} has no row"
        cause = (
            "One counts from 0 and the other from 1" if len(numbers) and shifted else "Too few names agree to be sure"
        )
        raise table.fault(spare.index[0], key, f"{problem}. {cause}. Correct such rows ({len(spare):,} in all)")


def by_position(table: Table, count: int, config: DataConfig) -> Join:
    """Arrays have no names. Rows go by a column that counts the examples, such as pandas' index, or else in order."""
    named = [name for name in table.cells if name.casefold() in ("id", "index", "idx") and config.key is None]
    key = choose("column", config.key, table.cells) if config.key else next(iter(named), None)
    if key is None and config.key is None and INDEX_NAME.fullmatch(first := table.cells.columns[0]):
        in_order = len(table.cells) == count and table.numbers(first).is_monotonic_increasing
        key = None if in_order or not table.numbers(first).count() else first
    if key is None:
        rows = table.cells.index if len(table.cells) == count else table.cells.index.union(table.empty)
        if len(rows) != count:
            raise UserError(
                f"{table.path} has {counted(len(table.cells), 'row')} for {counted(count, 'example')}. "
                "Give a row to each, in order, with NA for no value; or add a column 'id' that counts them from 0."
            )
        if empty := count - len(table.cells):
            aloud(f"Taking {counted(empty, 'empty row')} of {table.path.name} for examples with no value.")
        in_order = list(map(str, range(count)))
        for name, cells in table.cells.items() if config.key is None else ():
            if cells.tolist() != in_order and set(cells) == set(in_order) and not MEASURES.intersection(words_in(name)):
                raise UserError(
                    f"In {table.path}, '{name}' could count the examples, in another order than the rows'. "
                    f"""Join by it with --opt data.key={name}, or in order with --opt 'data.key=""'."""
                )
        return Join(table, None, pd.Series(np.arange(count), rows)[table.cells.index])
    numbers = table.numbers(key)
    if len(bad := numbers[~numbers.between(0, count - 1) | (numbers % 1 != 0)]):
        problem = f"it must count the {count:,} examples from 0, but is '{table.cells[key][bad.index[0]]}'"
        raise table.fault(bad.index[0], key, f"{problem}. To join in order, rename or remove the column")
    return Join(table, key, numbers.astype(int))


def in_array(table: Table, data: Dataset, config: DataConfig, sides: pd.Series) -> Join:
    """A table of one split counts within that split, where the data has splits of its own."""
    rows = data.splits.get(sides.iloc[0]) if sides.nunique() == 1 else None
    if rows is not None:
        with suppress(UserError):  # It may still count within the whole.
            found = by_position(table, len(rows), config)
            return replace(found, images=pd.Series(rows[found.images], found.images.index))
    return by_position(table, len(data.store), config)


def join(table: Table, data: Dataset, config: DataConfig, sides: pd.Series, training: bool) -> Join | None:
    """None if the table names neither the images nor, as far as is known yet, their subjects."""
    if table.path == Path(config.source):
        return Join(table, None, pd.Series(np.arange(len(table.cells)), table.cells.index))
    group = next((name for name in table.cells if name.casefold() == (config.group or "").casefold()), None)
    names = None if data.ids is None else Names(data.ids, Path(config.source))
    if names and (key := key_column(table, names, config)):
        return Join(table, key, by_name(table, key, names, data, sides, wary=training and not config.key))
    if group and data.groups is not None and (names or len(table.cells) != len(data.store)):
        members = pd.Series(data.groups.values).groupby(data.groups.values).indices
        known = {unpadded(data.groups.classes[int(code)].casefold()): rows.tolist() for code, rows in members.items()}
        return Join(table, group, by_subject(table.cells[group], [known]))
    if names is None:
        return in_array(table, data, config, sides)
    if group and len(images := by_subject(table.cells[group], subjects_in(names))):
        return Join(table, group, images)
    return None


def no_key(table: Table, data: Dataset, config: DataConfig) -> UserError:
    assert data.ids is not None
    if data.preprocess.features:
        return UserError(
            f"No column of {table.path} has the ids of the rows in '{data.name}', such as {data.ids[0]}. Add one; "
            "in Python, make them the index."
        )
    ways = subjects_in(Names(data.ids, Path(config.source)))
    for name, cells in table.cells.items():
        if cells.is_unique and 2 * by_subject(cells, ways).nunique() > len(data.ids):
            return UserError(
                f"The column '{name}' of {table.path} names groups of images, and not files. "
                f"If those are subjects, pass --group {name}; otherwise give each image a row."
            )
    return UserError(
        f"No column of {table.path} names the images in '{data.name}', such as {data.ids[0]}. "
        f"Its columns: {some(table.cells)}; its first row: {some(table.cells.iloc[0], 4)}."
    )


def without_spare_rows(found: Join, data: Dataset) -> Join:
    table, what = found.table, "example" if data.preprocess.features else "image"
    if len(spare := table.cells.index.difference(found.images.index)):
        aloud(
            f"Leaving out {counted(len(spare), 'row')} of {table.path.name} with no {what} in '{data.name}', "
            f"such as row {spare[0]}: '{table.cells[found.key][spare[0]]}'."
        )
    return replace(found, table=replace(table, spare=frozenset(spare)))
