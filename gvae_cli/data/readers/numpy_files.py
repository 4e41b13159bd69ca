"""Images or feature vectors in .npy and .npz files."""

from pathlib import Path
from zipfile import ZipFile

import numpy as np

from gvae_cli.core.errors import UserError, choose, some
from gvae_cli.data import arrays
from gvae_cli.data.cache import default_size
from gvae_cli.data.config import DataConfig, Preprocess
from gvae_cli.data.dataset import ArrayStore, Column, Dataset
from gvae_cli.data.labels import MOST_CODES
from gvae_cli.data.readers import dsprites
from gvae_cli.data.readers.archive import open_archive
from gvae_cli.data.readers.builtin import reading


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


def as_column(values: np.ndarray, kind: str | None) -> Column:
    if values.dtype.kind in "US":
        return Column.of_names([name or None for name in values.astype(str).tolist()])
    numbers = np.where(np.isfinite(values), values, np.nan).astype(np.float64)
    present = set(numbers[~np.isnan(numbers)].tolist())
    if kind == "continuous" or (kind is None and (len(present) > MOST_CODES or any(each % 1 for each in present))):
        return Column(numbers)
    if present in ({0, 1}, {-1, 1}):
        return Column(np.where(np.isnan(numbers), np.nan, numbers > 0), ("false", "true"))
    return Column.of_names([None if np.isnan(each) else f"{each:.15g}" for each in numbers])


def read(config: DataConfig, like: Preprocess | None) -> Dataset:
    """In an .npz, each one-dimensional array as long as the examples is a label."""
    path = Path(config.source)
    if path.suffix.lower() == ".npz" and is_dsprites(path):
        return dsprites.read_file(path, path.name, config, like)
    found = load_arrays(path)
    usable = [name for name, array in found.items() if array.ndim > 1 and array.size and array.dtype.kind in "biuf"]
    if config.array and (like is None or config.array in usable):
        usable = [choose("array", config.array, usable)]
    if len(usable) != 1:
        problem = (
            f"several arrays ({some(usable)}). Pick one with --opt data.array=NAME"
            if usable
            else "no array of examples"
        )
        raise UserError(f"{path} holds {problem}.")
    array = found[usable[0]]
    preprocess = like or measured(array, config, path)
    examples = np.empty((len(array), *preprocess.shape), np.float32)
    step = max(1, 2**22 // array[0].size)
    for start in range(0, len(array), step):
        examples[start : start + step] = arrays.scaled(array[start : start + step], preprocess, str(path))
    labels = {
        name: each for name, each in found.items() if each.shape == array.shape[:1] and each.dtype.kind in "biufUS"
    }
    columns = {name: as_column(each, config.types.get(name)) for name, each in labels.items()}
    ids = labels["id"].astype(str).tolist() if "id" in labels and len(set(labels["id"])) == len(array) else None
    # A checkpoint records its attributes' classes, which must never be a list of files or of people.
    usual = (name for name, column in columns.items() if name not in ("id", config.group) and not column.is_names)
    attrs = tuple(name for name in config.attrs if name in columns) or tuple(usual)
    return Dataset(path.name, ArrayStore(examples), preprocess, columns, attrs, ids)


def measured(array: np.ndarray, config: DataConfig, path: Path) -> Preprocess:
    shape = array.shape[1:]
    if array.ndim > 2:
        channels, height, width = arrays.channels_first(array, str(path)).shape[1:]
        shape = (channels, *(config.image_size or default_size(*config.crop or (height, width))))
    elif config.crop:
        raise UserError(f"{path.name} holds vectors, which can't be cropped. Leave out --crop.")
    low, high = arrays.measure(array, str(path))
    return Preprocess(shape=shape, crop=config.crop or False, low=low, high=high, arrays=True)
