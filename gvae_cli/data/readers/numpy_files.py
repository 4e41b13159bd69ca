"""Images or feature vectors in .npy and .npz files."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from gvae_cli.core import Attribute
from gvae_cli.core.errors import UserError, aloud, choose, counted, some
from gvae_cli.data import arrays, ranges
from gvae_cli.data.array_labels import LABEL_NAME, label_arrays, with_arrays
from gvae_cli.data.cache import default_size
from gvae_cli.data.config import DataConfig, Preprocess
from gvae_cli.data.dataset import Dataset, rows_by_side
from gvae_cli.data.layout import UNUSED
from gvae_cli.data.readers import dsprites
from gvae_cli.data.readers.archive import open_archive
from gvae_cli.data.readers.builtin import reading
from gvae_cli.data.signals import signal_in
from gvae_cli.data.stores import ArrayStore, hashes_of
from gvae_cli.data.streams import spans, spilled
from gvae_cli.data.words import SIDES, side_named, without_side

SIDE_WORD = re.compile(rf"[-_ ]?({'|'.join(sorted(SIDES, key=len, reverse=True))})[-_ ]?", re.IGNORECASE)
LISTS = {"idx", "index", "indices", "inds", "rows", "mask"}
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


def pooled(found: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[str | None]]:
    """`train_images` and `test_images` → `images`, with each row's split. Labels that a split lacks are blank."""
    parts: dict[str, dict[str, np.ndarray]] = {}
    for name, array in found.items():
        if (side := side_named(name)) and array.ndim:
            parts.setdefault(SIDE_WORD.sub("", name) or "x", {})[side] = (
                array.ravel() if array.size == len(array) else array
            )
    widest = max(parts.values(), key=lambda own: (len(own), *(each.ndim for each in own.values())), default={})
    if "train" not in widest or len(widest) < 2 or widest["train"].ndim < 2:
        return found, []
    sizes, joined = {side: len(each) for side, each in widest.items()}, {}
    for name, own in parts.items():
        first = next(iter(own.values()))
        if any(each.shape != (sizes.get(side), *first.shape[1:]) for side, each in own.items()):
            shapes = some(f"{side} {each.shape}" for side, each in own.items())
            raise UserError(f"The archive's arrays of {name} ({shapes}) do not fit each other, or its examples.")
        blank = "" if first.dtype.kind in "US" else np.nan
        joined[name] = np.concatenate(
            [own[side] if side in own else np.full((size, *first.shape[1:]), blank) for side, size in sizes.items()]
        )
    return joined, [side for side, size in sizes.items() for _ in range(size)]


def listed_sides(found: dict[str, np.ndarray], count: int) -> list[str | None]:
    """Takes out arrays such as `test_idx` and `test_mask`, and gives each row's split by them."""
    sides = np.full(count, None, object)
    for name in [name for name in found if without_side(name) & LISTS and side_named(name)]:
        rows = found.pop(name)
        rows = np.flatnonzero(rows) if rows.shape == (count,) and np.isin(rows, (0, 1)).all() else rows
        if not np.isin(rows, np.arange(count)).all() or sides[rows.astype(int)].any():
            raise UserError(f"The archive's {name} must count its examples from 0, and share none with another split.")
        sides[rows.astype(int)] = side_named(name)
    rest = "test" if set(sides) <= {"train", None} else UNUSED if "train" in sides else "train"
    return [side or rest for side in sides] if sides.any() else []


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


def may_be_one_image(array: np.ndarray, like: Preprocess) -> bool:
    """A matrix of another size than the model's is more likely features, and N×H×3 of a great N recordings."""
    if array.ndim == 2:
        return array.shape == like.shape[1:]
    return array.ndim == 3 and len(array) <= MOST_OBLONG * array.shape[1]


def as_stored(part: np.ndarray, between: tuple[Any, Any], preprocess: Preprocess, name: str) -> np.ndarray:
    """Bytes that the model takes as they are stay bytes. All else becomes floats in 0..1."""
    if part.ndim > 2 and part.dtype == np.uint8 and not (preprocess.crop or preprocess.invert):
        images = arrays.channels_first(part, name, preprocess.shape[0])
        if images.shape[1:] == preprocess.shape and np.all(between[0] == 0) and np.all(between[1] == 255):
            return images
    return arrays.whole_array(part, between, preprocess, name).seen(preprocess).numpy()


def read(config: DataConfig, like: Preprocess | None, known: Sequence[Attribute] | None) -> Dataset:
    path = Path(config.source)
    if path.suffix.lower() == ".npz" and is_dsprites(path):
        return dsprites.read_file(path, path.name, config, like)
    found, sides = load_arrays(path), list[str | None]()
    if config.array not in found:
        found, sides = pooled(found)
    array = found.pop(examples_in(found, config, training=like is None))
    if like and len(like.shape) == 3 and may_be_one_image(array, like):
        array = arrays.as_batch(array, like)
    if not sides and config.split_version > 1:
        sides = listed_sides(found, len(array))
    preprocess = like or measured(array, config, path)
    between = arrays.value_range(array, preprocess, path.name)
    parts = [array[span] for span in spans(len(array), max(array[0].size, math.prod(preprocess.shape)))]
    examples = spilled(as_stored(part, between, preprocess, str(path)) for part in parts)
    blanks = sum(int(ranges.no_data(part).sum()) for part in parts) if array.ndim > 2 else 0
    if blanks:
        aloud(f"{path.name} has {counted(blanks, 'value')} that mark no data, such as NaN. They are taken as black.")
    labels = label_arrays(found, len(array))
    if unused := [name for name, each in found.items() if name not in labels and not LABEL_NAME.fullmatch(name)]:
        aloud(f"Passing over the arrays of {path.name} that are not a label for each example: {some(unused)}.")
    ids = labels.pop("id").astype(str).tolist() if "id" in labels and len(set(labels["id"])) == len(array) else None
    # Features are known in single precision, so that a copy in that is the same data.
    singles = (hashes_of(ArrayStore(np.array(part, np.float32)), False) for part in parts)
    hashes = hashes_of(ArrayStore(examples), True) if array.ndim > 2 else np.concatenate(list(singles))
    data = Dataset(path.name, ArrayStore(examples), preprocess, ids=ids, splits=rows_by_side(sides), hashes=hashes)
    return with_arrays(data, labels, config, known)


def measured(array: np.ndarray, config: DataConfig, path: Path) -> Preprocess:
    if array.ndim == 2:
        if config.crop:
            raise UserError(f"{path.name} holds vectors, which can't be cropped. Leave out --crop.")
        return arrays.vector_ranges(array, signal_in(array, None, config), str(path))
    channels, *size = (images := arrays.channels_first(array, str(path), config.channels)).shape[1:]
    if not (config.image_size or config.crop) and (min(size) < 4 or max(size) > MOST_OBLONG * min(size)):
        raise UserError(
            f"{path.name} has the shape {array.shape}, which looks like recordings, or one colour image, and not "
            f"images of {size[0]}x{size[1]}. Reshape recordings to N×F; "
            "for images, pass --image-size."
        )
    shape = (channels, *(config.image_size or default_size(*config.crop or size)))
    preprocess = Preprocess(shape=shape, crop=config.crop or False, arrays=True)
    return preprocess.model_copy(update=ranges.measured(ranges.tones_of_each(images, path.name), config.values))
