"""Arrays in the user's own layout and units, to and from the model's."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gvae_cli.core import UserError
from gvae_cli.data.config import Preprocess
from gvae_cli.data.pixels import Whole, window
from gvae_cli.data.ranges import in_range, no_data, range_for, tones_of_each

SLACK = 1.0
"""Features are in other units if most lie this many training ranges outside their own."""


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
    if not (np.isfinite(array.min()) and np.isfinite(array.max())):
        raise UserError(f"{name} holds NaN or infinite values. Remove or fill them.")


def feature_ranges(array: np.ndarray, name: str) -> dict[str, object]:
    """The values of each feature of vectors that will map to 0 and 1."""
    require_finite(array, name)
    low, high = array.min(0).astype(float), array.max(0).astype(float)
    return {"low": tuple(low.tolist()), "high": tuple(np.where(high > low, high, low + 1).tolist())}


def value_range(array: np.ndarray, preprocess: Preprocess, name: str) -> tuple[ArrayLike, ArrayLike]:
    """The values of a batch that mean 0 and 1."""
    if not array.size or array.dtype.kind not in "biuf":
        raise UserError(f"{name} holds no numbers.")
    if len(preprocess.shape) > 1:
        tones = tones_of_each(channels_first(array, name), name)
        if all(np.isnan(each.low) for each in tones):
            raise UserError(f"{name} holds only NaN or infinite values.")
        return range_for(tones, preprocess)
    if array.shape[1:] != preprocess.shape:
        raise UserError(f"{name} has the shape {array.shape}, but the model takes vectors of {preprocess.shape[0]}.")
    require_finite(array, name)
    low, high = np.array(preprocess.low), np.array(preprocess.high)
    if (far := np.abs((np.median(array, axis=0) - low) / (high - low) - 0.5) > 0.5 + SLACK).mean() > 0.5:
        first = int(far.argmax())
        raise UserError(
            f"{name} is in other units than the model's: feature {first + 1} is about {np.median(array[:, first]):g}, "
            f"and ran from {low[first]:g} to {high[first]:g} in training. Give it in those units."
        )
    return low, high


def whole_array(array: np.ndarray, between: tuple[Any, Any], preprocess: Preprocess, name: str) -> Whole:
    """Of a batch. One of the model's own size is its output, and so is not refused for being less than the crop."""
    low, high = between
    if len(preprocess.shape) == 1:
        return Whole(torch.from_numpy((array - low) / (high - low)).float())
    x, crop = torch.from_numpy(in_range(channels_first(array, name), low, high)), preprocess.crop
    if isinstance(crop, bool) or (x.shape[2:] == preprocess.shape[1:] and np.less(x.shape[2:], crop).any()):
        return Whole(x)
    window(x.shape, crop, name)
    return Whole(x, crop)


def given_array(array: np.ndarray, preprocess: Preprocess) -> Whole:
    """One example or a batch, in the user's units. Vectors may fall outside 0..1."""
    batch = as_batch(array, preprocess)
    return whole_array(batch, value_range(batch, preprocess, "The array"), preprocess, "The array")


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
    kept = (edited == x).numpy() | (no_data(values) if values.ndim > 2 else False)
    return np.where(~kept, new.astype(values.dtype), values).astype(values.dtype)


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
