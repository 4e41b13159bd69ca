"""Arrays in the user's own layout and units, to and from the model's."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gvae_cli.core import UserError
from gvae_cli.data.config import Preprocess
from gvae_cli.data.pixels import Whole, window


def channels_first(images: np.ndarray, name: str) -> np.ndarray:
    """[N, H, W], [N, C, H, W] or [N, H, W, C] → [N, C, H, W]."""
    if images.ndim == 3:
        return images[:, None]
    if images.ndim == 4 and images.shape[1] in (1, 3):
        return images
    if images.ndim == 4 and images.shape[3] in (1, 3):
        return images.transpose(0, 3, 1, 2)
    raise UserError(
        f"{name} has the shape {images.shape}. Images are N×H×W, or N×C×H×W or N×H×W×C with 1 or 3 channels; "
        "vectors are N×F."
    )


def require_finite(array: np.ndarray, name: str) -> None:
    if not array.size:
        raise UserError(f"{name} is empty.")
    if not (np.isfinite(array.min()) and np.isfinite(array.max())):
        raise UserError(f"{name} holds NaN or infinite values. Remove or fill them.")


def measure(array: np.ndarray, name: str) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The values that will map to 0 and 1: for each feature of vectors, or for all the pixels of images."""
    require_finite(array, name)
    if array.ndim == 2:
        low, high = array.min(0).astype(float), array.max(0).astype(float)
        return tuple(low.tolist()), tuple(np.where(high > low, high, low + 1).tolist())
    low, high = float(array.min()), float(array.max())
    if low >= 0 and high <= 1:
        return (0.0,), (1.0,)
    if low >= 0 and high <= 255 and (array.dtype.kind in "iu" or np.array_equal(array[:64], array[:64].round())):
        return (0.0,), (255.0,)
    return (low,), (high if high > low else low + 1,)


def value_range(array: np.ndarray, preprocess: Preprocess, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The values of a batch that mean 0 and 1."""
    require_finite(array, name)
    low, high = np.array(preprocess.low), np.array(preprocess.high)
    if len(preprocess.shape) == 1:
        if array.shape[1:] != preprocess.shape:
            raise UserError(
                f"{name} has the shape {array.shape}, but the model takes vectors of {preprocess.shape[0]}."
            )
    elif array.dtype == np.uint8 and (not preprocess.arrays or high[0] == 1) and array.max() > 1:
        low, high = np.zeros(1), np.full(1, 255.0)
    elif not preprocess.arrays and array.dtype != np.uint16:
        (low, high) = map(np.array, measure(channels_first(array, name), name))
        if (low[0], high[0]) not in ((0, 1), (0, 255)):
            raise UserError(f"{name} runs from {low[0]:g} to {high[0]:g}. Give 0..1, or whole numbers in 0..255.")
    return low, high


def whole_array(array: np.ndarray, preprocess: Preprocess, name: str) -> Whole:
    """Of a batch. One of the model's own size is its output, and so is not refused for being less than the crop."""
    low, high = value_range(array, preprocess, name)
    if len(preprocess.shape) == 1:
        return Whole(torch.from_numpy((array - low) / (high - low)).float())
    x, crop = torch.from_numpy((channels_first(array, name) - low) / (high - low)).float(), preprocess.crop
    if isinstance(crop, bool) or (x.shape[2:] == preprocess.shape[1:] and np.less(x.shape[2:], crop).any()):
        return Whole(x)
    window(x.shape, crop, name)
    return Whole(x, crop)


def scaled(array: np.ndarray, preprocess: Preprocess, name: str) -> Tensor:
    """A batch of examples in the user's units → [N, *shape] in 0..1. Vectors may fall outside that range."""
    return whole_array(array, preprocess, name).seen(preprocess)


def as_batch(array: np.ndarray, preprocess: Preprocess) -> np.ndarray:
    """One example, or a batch already."""
    if len(preprocess.shape) == 1:
        return np.atleast_2d(array)
    one = array.ndim == 2 or (array.ndim == 3 and (array.shape[2] in (1, 3) or array.shape[0] == preprocess.shape[0]))
    return array[None] if one else array


def in_units(edited: Tensor, x: Tensor, values: np.ndarray, low: ArrayLike, high: ArrayLike) -> np.ndarray:
    """`values`, which were scaled to `x`, as `edited` has them, in their own type. What did not change stays exact."""
    exact = np.result_type(values, np.float32)
    new = np.asarray(low, exact) + edited.numpy() * np.subtract(high, low, dtype=exact)
    if values.dtype.kind in "iu":
        new = new.round().clip(np.iinfo(values.dtype).min, np.iinfo(values.dtype).max)
    elif values.dtype.kind == "b":
        new = new > 0.5
    return np.where((edited != x).numpy(), new.astype(values.dtype), values).astype(values.dtype)


def unscaled(x: Tensor, preprocess: Preprocess) -> Tensor:
    """The model's output → the units of the arrays that it was trained on, or else 0..1."""
    return in_data_units(1 - x if preprocess.invert else x, preprocess)


def in_data_units(x: Tensor, preprocess: Preprocess) -> Tensor:
    if not preprocess.arrays:
        return x
    low, high = torch.tensor(preprocess.low), torch.tensor(preprocess.high)
    return low + x * (high - low)


def laid_out_as(batch: np.ndarray, given: np.ndarray) -> np.ndarray:
    """[N, *shape] → the axes that were given, as far as its size allows."""
    if batch.ndim == 4 and given.ndim > 2 and given.shape[-1] == 3:
        batch = batch.transpose(0, 2, 3, 1)
    return batch.reshape(given.shape) if batch.size == given.size else batch
