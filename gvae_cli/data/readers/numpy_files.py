"""Images or feature vectors in .npy and .npz files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd

from gvae_cli.core import Attribute
from gvae_cli.core.errors import UserError, aloud, choose, counted, some
from gvae_cli.data import arrays, ranges
from gvae_cli.data.cache import default_size
from gvae_cli.data.cells import say_outliers
from gvae_cli.data.config import DataConfig, Preprocess
from gvae_cli.data.dataset import ArrayStore, Column, Dataset, rows_by_side
from gvae_cli.data.kinds import is_identifier, kind_of, outliers, sides_in, unsure, why_no_dial
from gvae_cli.data.labels import hint_at_group
from gvae_cli.data.readers import dsprites
from gvae_cli.data.readers.archive import open_archive
from gvae_cli.data.readers.builtin import reading
from gvae_cli.data.splits import with_sides
from gvae_cli.data.words import SIDES, side_named

SIDE_WORD = re.compile(rf"[-_ ]?({'|'.join(sorted(SIDES, key=len, reverse=True))})[-_ ]?", re.IGNORECASE)
LABEL_NAME = re.compile(r"y|labels?|targets?", re.IGNORECASE)
MOST_OBLONG = 8


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    """Nothing is ever unpickled."""
    if path.suffix.lower() == ".npy":
        with reading(path, "a NumPy array of numbers"):
            return {path.stem: np.lib.format.open_memmap(path, "r")}
    open_archive(path).close()
    with reading(path, "a NumPy archive of numbers"), np.load(path) as archive:
        return {name: archive[name] for name in archive.files}


def is_dsprites(path: Path) -> bool:
    with reading(path, "a NumPy archive"), ZipFile(path) as archive:
        return {"imgs.npy", "latents_classes.npy", "latents_values.npy"} <= set(archive.namelist())


def as_column(values: np.ndarray, kind: str | None, name: str = "") -> Column:
    if values.dtype.kind in "US":
        return Column.of_names([each or None for each in values.astype(str).tolist()])
    numbers = np.where(np.isfinite(values), values, np.nan).astype(np.float64)
    known = numbers[~np.isnan(numbers)]
    if kind == "continuous" or (kind is None and kind_of(name, known) != "classes"):
        return Column(numbers)
    if kind != "names" and set(known.tolist()) in ({0, 1}, {-1, 1}):
        return Column(np.where(np.isnan(numbers), np.nan, numbers > 0), ("false", "true"))
    return Column(numbers).as_classes()


def pooled(found: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[str | None]]:
    """`train_images` and `test_images` → `images`, with each row's split. Labels that a split lacks are blank."""
    parts: dict[str, dict[str, np.ndarray]] = {}
    for name, array in found.items():
        if (side := side_named(name)) and array.ndim:
            parts.setdefault(SIDE_WORD.sub("", name) or "x", {})[side] = array
    widest = max(parts.values(), key=lambda own: (len(own), *(each.ndim for each in own.values())), default={})
    if "train" not in widest or len(widest) < 2:
        return found, []
    sizes, joined = {side: len(each) for side, each in widest.items()}, {}
    for name, own in parts.items():
        first = next(iter(own.values()))
        if any(each.shape != (sizes.get(side), *first.shape[1:]) for side, each in own.items()):
            raise ValueError(f"the shapes of its arrays of {name} do not agree")
        blank = "" if first.dtype.kind in "US" else np.nan
        joined[name] = np.concatenate(
            [own[side] if side in own else np.full((size, *first.shape[1:]), blank) for side, size in sizes.items()]
        )
    return joined, [side for side, size in sizes.items() for _ in range(size)]


def label_arrays(found: dict[str, np.ndarray], count: int) -> dict[str, np.ndarray]:
    """Those as long as the examples, as N or N×1. Labels that are N×K are one-hot classes, or else K attributes."""
    labels = {}
    for name, array in found.items():
        if array.shape[:1] != (count,) or array.dtype.kind not in "biufUS":
            continue
        if array.size == count:
            labels[name] = array.reshape(count)
        elif array.ndim == 2 and LABEL_NAME.fullmatch(name):
            if array.dtype.kind not in "US" and np.isin(array, (0, 1)).all() and (array.sum(1) == 1).all():
                labels[name] = array.argmax(1).astype(str)
            else:
                labels |= {f"{name}{number}": each for number, each in enumerate(array.T, 1)}
    return labels


def examples_in(found: dict[str, np.ndarray], config: DataConfig, training: bool) -> str:
    usable = [name for name, array in found.items() if array.ndim > 1 and array.size and array.dtype.kind in "biuf"]
    if config.array and (training or config.array in usable):
        return choose("array", config.array, usable)
    if len(usable) > 1:
        usable = [
            name
            for name in usable
            if found[name][0].size > 1 and not (LABEL_NAME.fullmatch(name) and found[name].ndim == 2)
        ]
    if len(usable) != 1:
        problem = (
            f"several arrays ({some(usable)}). Pick one with --opt data.array=NAME"
            if usable
            else "no array of examples"
        )
        raise UserError(f"{config.source} holds {problem}.")
    return usable[0]


def read(config: DataConfig, like: Preprocess | None, known: Sequence[Attribute] | None) -> Dataset:
    path = Path(config.source)
    if path.suffix.lower() == ".npz" and is_dsprites(path):
        return dsprites.read_file(path, path.name, config, like)
    found, sides = load_arrays(path), list[str | None]()
    if config.array not in found:
        with reading(path, "an archive of splits"):
            found, sides = pooled(found)
    array = found.pop(examples_in(found, config, training=like is None))
    preprocess = like or measured(array, config, path)
    between = arrays.value_range(array, preprocess, path.name)
    examples, blanks = np.empty((len(array), *preprocess.shape), np.float32), 0
    for start in range(0, len(array), step := max(1, 2**22 // array[0].size)):
        part = array[start : start + step]
        examples[start : start + step] = arrays.whole_array(part, between, preprocess, str(path)).seen(preprocess)
        blanks += int(ranges.no_data(part).sum()) if array.ndim > 2 else 0
    if blanks:
        aloud(f"{path.name} has {counted(blanks, 'value')} that mark no data, such as NaN. They are taken as black.")
    labels = label_arrays(found, len(array))
    if unused := [name for name, each in found.items() if name not in labels and not LABEL_NAME.fullmatch(name)]:
        aloud(f"Passing over the arrays of {path.name} that are not a label for each example: {some(unused)}.")
    ids = labels.pop("id").astype(str).tolist() if "id" in labels and len(set(labels["id"])) == len(array) else None
    data = Dataset(path.name, ArrayStore(examples), preprocess, ids=ids, splits=rows_by_side(sides))
    return with_arrays(data, labels, config, known)


def with_arrays(
    data: Dataset, labels: dict[str, np.ndarray], config: DataConfig, known: Sequence[Attribute] | None
) -> Dataset:
    """Labels that were not asked for never stop a run, which may have no use for them."""
    kinds: dict[str, str] = {name.casefold(): kind for name, kind in config.types.items()}
    kinds |= {each.name.casefold(): "names" if each.classes else "continuous" for each in known or ()}
    wanted = {name.casefold() for name in (*config.attrs, *kinds, config.group or "")}
    columns = {}
    for name, values in labels.items():
        column, asked = as_column(values, kind := kinds.get(name.casefold()), name), name.casefold() in wanted
        named = name == config.split_column
        may_split = named or (config.split_column is None and not asked and len(column.classes) < 12)
        if may_split and (sides := sides_in(name, column.classes, named)):
            data = with_sides(data, pd.Series(column.names(), dtype=object).map(sides).dropna())
            continue
        reason = None if asked else why_no_dial(name, column)
        if not (column.classes or reason):
            if kind is None and kind_of(name, column.values[~np.isnan(column.values)]) == "unsure":
                reason = f"{unsure(name, column.values)}."
            elif config.outliers == "skip" and (odd := outliers(column.values)).any():
                say_outliers(
                    name, some((f"{column.values[at]:g} at {at}" for at in np.flatnonzero(odd)), 5), column.values, odd
                )
                column = Column(np.where(odd, np.nan, column.values))
        if not reason:
            columns[name] = column
        elif asked and known is None:
            raise UserError(f"{data.name}, '{name}': {reason}")
        elif known is None:
            aloud(f"Leaving out the array '{name}': {reason}")
            if config.group is None and is_identifier(name) and 2 < len(column.classes) < len(values):
                hint_at_group(name)
    attrs = [name for name in config.attrs if name in columns] or [name for name in columns if name != config.group]
    return replace(data, columns=columns, default_attrs=tuple(attrs))


def measured(array: np.ndarray, config: DataConfig, path: Path) -> Preprocess:
    if array.ndim == 2:
        if config.crop:
            raise UserError(f"{path.name} holds vectors, which can't be cropped. Leave out --crop.")
        return Preprocess(shape=array.shape[1:], arrays=True).model_copy(update=arrays.feature_ranges(array, str(path)))
    channels, *size = (images := arrays.channels_first(array, str(path))).shape[1:]
    if not (config.image_size or config.crop) and (min(size) < 4 or max(size) > MOST_OBLONG * min(size)):
        raise UserError(
            f"{path.name} has the shape {array.shape}, which looks like recordings, or one colour image, and not "
            f"images of {size[0]}x{size[1]}. Reshape recordings to N×F, for --backbone mlp-vae; "
            "for images, pass --image-size."
        )
    shape = (channels, *(config.image_size or default_size(*config.crop or size)))
    preprocess = Preprocess(shape=shape, crop=config.crop or False, arrays=True)
    return preprocess.model_copy(update=ranges.measured(arrays.tones_of_each(images, path.name), config.values))
