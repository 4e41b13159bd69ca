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

from gvae_cli.api.indexes import aligned
from gvae_cli.api.inputs import as_numpy
from gvae_cli.core import UserError
from gvae_cli.data.tables import TABLES, as_cell, with_index


@dataclass(frozen=True)
class Given:
    """As `--data` and `--labels` would name them."""

    source: str | None
    labels: Any = None
    attrs: tuple[str, ...] = ()
    """The labels that were put in a table of features."""
    folder: Path | None = None
    """Where the files that were written lie."""


def is_path(value: object) -> bool:
    return isinstance(value, str | Path)


def is_tables(labels: Any) -> bool:
    """Whether labels are what `--labels` takes, and not a list of words."""
    if not isinstance(labels, list | tuple):
        return labels is None or is_path(labels)
    return all(
        (is_path(each) and Path(each).suffix.lower() in (*TABLES, ".json", ".jsonl")) or isinstance(each, Path)
        for each in labels[:1]
    )


def plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def as_columns(labels: Any) -> dict[str, Any]:
    """A mapping, a DataFrame, or one attribute's values → a Series or an array for each attribute."""

    def column(name: object, values: Any) -> Any:
        if isinstance(values, pd.Series | Mapping):
            return pd.Series(values)
        values = np.array([*map(plain, values)], object) if isinstance(values, list | tuple) else as_numpy(values)
        if values.ndim == 0 or values.size != len(values):
            raise UserError(f"The labels '{name}' have the shape {values.shape}. Give one value for each example.")
        return values.ravel()

    named = labels if isinstance(labels, Mapping | pd.DataFrame) else {getattr(labels, "name", None) or "label": labels}
    return {str(name): column(name, values) for name, values in named.items()}


def in_order(columns: dict[str, Any], count: int, index: pd.Index | None = None) -> pd.DataFrame:
    """A row for each example. Examples with no `index` are in the order of the first Series."""
    if index is None:
        index = next((each.index for each in columns.values() if isinstance(each, pd.Series)), pd.RangeIndex(count))
    found = {name: np.asarray(aligned(name, values, index)) for name, values in columns.items()}
    for name in (name for name, values in found.items() if len(values) != count):
        raise UserError(f"There are {len(found[name]):,} labels of '{name}' for {count:,} examples. Give one for each.")
    return pd.DataFrame(found, range(count)).infer_objects()


def write_parquet(frame: pd.DataFrame, path: Path) -> str:
    """Parquet wants text for names, and one type in a column."""
    whole = with_index(frame).rename(columns=str)
    if whole.columns.has_duplicates:
        raise UserError(f"The DataFrame has two columns called '{whole.columns[whole.columns.duplicated()][0]}'.")
    typed = {
        name: own.astype(object).map(as_cell, "ignore") if own.dtype.kind == "O" else own for name, own in whole.items()
    }
    index = list(typed)[: len(typed) - len(frame.columns)]
    (pd.DataFrame(typed).set_index(index) if index else pd.DataFrame(typed)).to_parquet(path)
    return str(path)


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
    if len(values) == 1 and classes and isinstance(values[0], int):  # torchvision marks the unlabelled with −1.
        return item[0], {"class": classes[values[0]] if 0 <= values[0] < len(classes) else None}
    if len(values) == 1:
        return item[0], {"label": values[0]}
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


def of_frame(frame: pd.DataFrame, columns: dict[str, Any], folder: Path) -> Given:
    labels = in_order(columns, len(frame), frame.index).set_axis(frame.index)
    whole = pd.concat([frame.drop(columns=list(columns), errors="ignore"), labels], axis=1)
    return Given(write_parquet(whole, folder / "data.parquet"), attrs=tuple(columns))


def of_path(source: str | None, columns: dict[str, Any], folder: Path) -> Given:
    """Series are joined by their index, if that holds names."""
    named = [each for each in columns.values() if isinstance(each, pd.Series) and each.index.dtype.kind not in "iu"]
    if not columns:
        return Given(source)
    if len(named) == len(columns) and all(each.index.is_unique for each in named):
        return Given(source, write_parquet(pd.DataFrame(columns), folder / "labels.parquet"))
    first = next(iter(columns.values()))
    table = in_order(columns, len(first))
    return Given(
        source,
        write_parquet(
            table.set_axis(first.index) if isinstance(first, pd.Series) else table, folder / "labels.parquet"
        ),
    )


def of_examples(data: Any, columns: dict[str, Any], folder: Path) -> Given:
    if isinstance(data, np.ndarray | torch.Tensor):
        path, own = write_array(as_numpy(data), folder), pd.DataFrame(index=range(len(data)))
    else:
        path, own = write_items(data, folder)
    table = in_order(columns, len(own)) if columns else own
    if table.columns.difference(["file"]).empty:
        return Given(str(path))
    key, names = ("file", own["file"]) if path.is_dir() else ("id", table.index)
    table = table.drop(columns=key, errors="ignore").set_axis(pd.Index(names, name=key))
    return Given(str(path), write_parquet(table, folder / "labels.parquet"))


def written(data: Any, labels: Any, folder: Path) -> Given:
    columns = {} if is_tables(labels) else as_columns(labels)
    if data is None or is_path(data):
        given = of_path(data and str(data), columns, folder)
    else:
        given = (of_frame if isinstance(data, pd.DataFrame) else of_examples)(data, columns, folder)
    return replace(given, labels=labels) if is_tables(labels) and labels is not None else given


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
