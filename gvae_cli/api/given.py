"""Data and labels that are in memory become files, so that they are read, split and found again as any others are."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageOps

from gvae_cli.api.inputs import as_numpy
from gvae_cli.core import UserError
from gvae_cli.data.tables import as_cell, with_index


@dataclass(frozen=True)
class Given:
    """As `--data` and `--labels` would name them."""

    source: str | None
    labels: Any = None
    attrs: tuple[str, ...] | None = None
    """The labels that were put in a table of features."""
    folder: Path | None = None
    """Where the files that were written lie."""


def is_path(value: object) -> bool:
    return isinstance(value, str | Path)


def as_labels(labels: Any) -> pd.DataFrame:
    """A mapping, a DataFrame, or one attribute's values."""
    if isinstance(labels, pd.DataFrame):
        return labels
    if not isinstance(labels, Mapping):
        labels = {getattr(labels, "name", None) or "label": labels}
    columns = {}
    for name, values in labels.items():
        if not isinstance(values, pd.Series | Mapping):
            values = np.array([*map(plain, values)], object) if isinstance(values, list | tuple) else as_numpy(values)
            if values.ndim == 0 or values.size != len(values):
                raise UserError(f"The labels '{name}' have the shape {values.shape}. Give one value for each example.")
            values = values.ravel()
        columns[name] = values
    try:
        return pd.DataFrame(columns).infer_objects()
    except ValueError as error:
        lengths = ", ".join(f"{name} {len(values):,}" for name, values in columns.items())
        raise UserError(f"The labels must be equally many, but are: {lengths}.") from error


def plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def write_frame(frame: pd.DataFrame, path: Path) -> str:
    """Parquet wants text for names, and one type in a column."""
    frame = with_index(frame).rename(columns=str)
    if frame.columns.has_duplicates:
        raise UserError(f"The DataFrame has two columns called '{frame.columns[frame.columns.duplicated()][0]}'.")
    words = {name: own.astype(object).map(as_cell, "ignore") for name, own in frame.items() if own.dtype.kind == "O"}
    frame.assign(**words).to_parquet(path, index=False)
    return str(path)


def in_order(labels: pd.DataFrame, count: int) -> pd.DataFrame:
    if len(labels) != count:
        raise UserError(
            f"There are {len(labels):,} rows of labels for {count:,} examples. Give one for each, in order."
        )
    return labels.reset_index(drop=True)


def with_labels_in(frame: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """By their index, as pandas would, if they have the same one; and in order if either merely counts."""
    if (
        frame.index.is_unique
        and labels.index.is_unique
        and frame.index.isin(labels.index).all()
        and not (isinstance(labels.index, pd.RangeIndex) and len(labels) == len(frame))
    ):
        labels = labels.loc[frame.index]
    elif not (
        frame.index.equals(labels.index) or any(isinstance(each.index, pd.RangeIndex) for each in (frame, labels))
    ):
        raise UserError("The labels' index is not the data's. Give both the same one, or pass the labels as arrays.")
    labels = in_order(labels, len(frame)).set_axis(frame.index)
    return pd.concat([frame.drop(columns=labels.columns, errors="ignore"), labels], axis=1)


def items_of(data: Any) -> Iterator[Any]:
    if isinstance(data, torch.utils.data.DataLoader):
        raise UserError("Give the DataLoader's dataset, and not the loader: gvae makes its own batches.")
    if (
        hasattr(data, "__getitem__")
        and hasattr(data, "__len__")
        and not isinstance(data, torch.utils.data.IterableDataset)
    ):
        return (data[index] for index in range(len(data)))
    if isinstance(data, Iterable):
        return iter(data)
    raise UserError(f"The data is a {type(data).__name__}. Give a path, an array, a tensor, a Dataset or a DataFrame.")


def parts_of(item: Any, classes: list[str] | None) -> tuple[Any, dict[str, Any]]:
    """One item of a Dataset → its example and its labels. torchvision's have the names of their `classes`."""
    if isinstance(item, Mapping):
        key = max(item, key=lambda key: (isinstance(item[key], Image.Image), len(getattr(item[key], "shape", ()))))
        return item[key], {name: plain(value) for name, value in item.items() if name != key}
    if not isinstance(item, tuple | list) or not item or (np.isscalar(item[0]) and not is_path(item[0])):
        return item, {}
    if len(item) == 2 and isinstance(item[1], Mapping):
        return item[0], {name: plain(value) for name, value in item[1].items()}
    values = [each for value in map(plain, item[1:]) for each in (value if isinstance(value, list) else [value])]
    if len(values) == 1:
        return item[0], {"class": classes[values[0]]} if classes and isinstance(values[0], int) else {
            "label": values[0]
        }
    return item[0], {f"label{number}": value for number, value in enumerate(values, 1)}


def write_items(data: Any, folder: Path) -> tuple[Path, pd.DataFrame]:
    """Files and PIL images go to a folder, and arrays into one. The table has their labels, and any files' names."""
    arrays, rows = [], list[dict[str, Any]]()
    for number, (example, labels) in enumerate(
        parts_of(item, getattr(data, "classes", None)) for item in items_of(data)
    ):
        if is_path(example) or isinstance(example, Image.Image):
            (folder / "data").mkdir(exist_ok=True)
            name = f"{number}-{Path(example).name}" if is_path(example) else f"{number}.tif"
            if is_path(example):
                shutil.copyfile(Path(example).expanduser(), folder / "data" / name)
            else:
                ImageOps.exif_transpose(example).save(folder / "data" / name, compression="tiff_adobe_deflate")
            labels = {"file": name} | labels
        else:
            arrays.append(as_numpy(example))
        rows.append(labels)
    if not rows or (arrays and (len(arrays) < len(rows) or len({each.shape for each in arrays}) > 1)):
        raise UserError("The data must be one or more examples: all images or files, or all arrays of one shape.")
    return write_array(np.stack(arrays), folder) if arrays else folder / "data", pd.DataFrame(rows, range(len(rows)))


def write_array(array: np.ndarray, folder: Path) -> Path:
    if array.dtype.kind not in "biuf" or array.ndim < 2:
        raise UserError(
            f"The data is {array.dtype} of the shape {array.shape}. Give numbers, with a row for each example."
        )
    np.save(path := folder / "data.npy", array)
    return path


def written(data: Any, labels: Any, folder: Path) -> Given:
    are_files = (
        labels is None
        or is_path(labels)
        or (
            isinstance(labels, list | tuple)
            and all(
                isinstance(each, Path) or (is_path(each) and Path(each).expanduser().is_file()) for each in labels[:2]
            )
        )
    )
    table, files = (None, labels) if are_files else (as_labels(labels), None)
    if isinstance(data, pd.DataFrame):
        source = write_frame(data if table is None else with_labels_in(data, table), folder / "data.parquet")
        return Given(source, files, None if table is None else tuple(map(str, table.columns)))
    if data is None or is_path(data):
        return Given(data and str(data), files if table is None else write_frame(table, folder / "labels.parquet"))
    if isinstance(data, np.ndarray | torch.Tensor):
        path, own = write_array(as_numpy(data), folder), pd.DataFrame(index=range(len(data)))
    else:
        path, own = write_items(data, folder)
    if table is not None:
        own = pd.concat(
            [
                own.filter(["file"]),
                in_order(table, len(own)).drop(columns=own.filter(["file"]).columns, errors="ignore"),
            ],
            axis=1,
        )
    if files or own.columns.difference(["file"]).empty:
        return Given(str(path), files)
    own = own if path.is_dir() else own.rename(columns={"id": "given id"}).reset_index(names="id")
    return Given(str(path), write_frame(own, folder / "labels.parquet"))


@contextmanager
def as_files(data: Any, labels: Any) -> Iterator[Given]:
    """Paths stay as they are."""
    with TemporaryDirectory(prefix="gvae-") as name:
        folder = Path(name).resolve()
        try:
            yield replace(written(data, labels, folder), folder=folder)
        except UserError as error:
            error.args = (str(error).replace(f"{folder}{os.sep}", ""),)
            raise
