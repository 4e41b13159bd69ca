"""Files, PIL images, arrays, tensors and DataFrames → the model's input."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from gvae_cli.core import UserError
from gvae_cli.data.arrays import given_array
from gvae_cli.data.asides import read_features
from gvae_cli.data.config import Preprocess
from gvae_cli.data.features import vectors_for
from gvae_cli.data.pixels import Whole, from_pixels, model_input, range_of
from gvae_cli.data.rasters import Raster, from_pillow, read_image
from gvae_cli.data.tables import TABLES, Table, read_table

type Example = str | Path | Image.Image | np.ndarray | Tensor | pd.DataFrame | pd.Series
type Examples = Example | Sequence[Example]
FRAME = Path("The DataFrame")


def as_numpy(values: Any) -> np.ndarray:
    if isinstance(values, Tensor):
        return values.detach().cpu().to(values.dtype if values.dtype != torch.bfloat16 else torch.float32).numpy()
    return np.asarray(values)


def as_rows(rows: pd.DataFrame | pd.Series | Mapping[str, Any]) -> pd.DataFrame:
    """A Series is one row, and so is a mapping, unless it holds columns."""
    if isinstance(rows, Mapping):
        return pd.DataFrame(rows if any(map(np.ndim, rows.values())) else [rows])
    return rows.to_frame().T.infer_objects() if isinstance(rows, pd.Series) else rows


def as_table(given: str | Path | pd.DataFrame) -> Table:
    return Table.of_frame(given, FRAME) if isinstance(given, pd.DataFrame) else read_table(Path(given).expanduser())


def unpacked(examples: Examples, preprocess: Preprocess) -> Iterator[tuple[Raster, str] | np.ndarray]:
    """Each image's pixels with its name, and each array as it is."""
    if isinstance(examples, pd.DataFrame | pd.Series | Mapping):
        frame = as_rows(examples)
        yield vectors_for(Table.of_frame(frame, FRAME), preprocess) if preprocess.features else as_numpy(frame)
    elif isinstance(examples, np.ndarray | Tensor):
        yield as_numpy(examples)
    elif isinstance(examples, Image.Image):
        yield from_pillow(examples), "The image"
    elif isinstance(examples, str | Path) and Path(examples).suffix.lower() in TABLES:
        yield vectors_for(read_features(Path(examples).expanduser()), preprocess)
    elif isinstance(examples, str | Path):
        yield read_image(Path(examples).expanduser()), str(examples)
    elif not isinstance(examples, Iterable):
        raise UserError(
            f"An example is a file, a PIL image, an array, a tensor or a DataFrame, not {type(examples).__name__}."
        )
    elif listed := list(examples):
        for each in listed:
            yield from unpacked(each, preprocess)
    else:
        raise UserError("No example was given.")


def as_input(examples: Examples, preprocess: Preprocess) -> Tensor:
    """One example or many → [N, *shape] in 0..1."""

    def from_image(raster: Raster, name: str) -> Tensor:
        return model_input(raster, range_of(raster, preprocess, name), preprocess, name)[None]

    given = unpacked(examples, preprocess)
    return torch.cat(
        [
            from_image(*each) if isinstance(each, tuple) else given_array(each, preprocess).seen(preprocess)
            for each in given
        ]
    )


def to_edit(examples: Examples, preprocess: Preprocess) -> list[tuple[Tensor, Whole]]:
    """Each image or array: as the model's input, and at its own size."""

    def from_array(array: np.ndarray) -> tuple[Tensor, Whole]:
        own = given_array(array, preprocess)
        return own.seen(preprocess), own

    given = unpacked(examples, preprocess)
    return [
        from_pixels(each[0], preprocess, each[1]) if isinstance(each, tuple) else from_array(each) for each in given
    ]


def files_among(examples: Examples | None) -> list[str | Path]:
    listed = examples if isinstance(examples, list | tuple) else [examples]
    return [each for each in listed if isinstance(each, str | Path)]
