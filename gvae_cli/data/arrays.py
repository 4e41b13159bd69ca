"""Arrays in the user's own layout and units, to and from the model's."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gvae_cli.core.errors import UserError, counted
from gvae_cli.data.config import Preprocess
from gvae_cli.data.pixels import Whole, window
from gvae_cli.data.ranges import in_range, no_data, range_for, tones_of_each
from gvae_cli.data.rasters import is_stack
from gvae_cli.data.streams import spans
from gvae_cli.data.volumes import MOST_PAGES, SLICES

SLACK = 1.0
"""Features are in other units if most lie this many training ranges outside their own."""
SAMPLE = 1000


def channel_axis(shape: tuple[int, ...], name: str, channels: int | None) -> int:
    """Of [N, C, H, W] or [N, H, W, C]. `channels` is how many the model has, or the user says that there are."""
    _, first, middle, last = shape
    for counts in ((channels,), (1, 3)):
        if first in counts or last in counts:
            return 1 if first in counts else 3
    axis = 1 if middle == last else 3 if middle == first else 1 if first <= last else 3
    if channels:
        raise UserError(f"{name} has the shape {shape}, but images of {counted(channels, 'channel')} are wanted.")
    if shape[axis] > MOST_PAGES or first == middle == last:
        raise UserError(
            f"{name} has the shape {shape}, which looks like volumes. {SLICES} "
            f"If they are images of {shape[axis]} channels, pass --opt data.channels={shape[axis]}."
        )
    return axis


def channels_first(images: np.ndarray, name: str, channels: int | None = None) -> np.ndarray:
    """[N, H, W], [N, C, H, W] or [N, H, W, C] → [N, C, H, W]."""
    if images.ndim == 3:
        return images[:, None]
    if images.ndim == 4:
        return np.moveaxis(images, channel_axis(images.shape, name, channels), 1)
    volumes = f" It looks like volumes. {SLICES}" * (images.ndim > 4)
    raise UserError(
        f"{name} has the shape {images.shape}. Images are N×H×W, N×C×H×W or N×H×W×C; vectors are N×F.{volumes}"
    )


def require_no_infinity(array: np.ndarray, name: str) -> None:
    if any(np.isinf(array[span]).any() for span in spans(len(array), array[0].size)):
        raise UserError(f"{name} holds infinite values. Remove them, or mark them as missing with NaN.")


def vector_ranges(array: np.ndarray, signal: range, name: str) -> Preprocess:
    """Each value of [N, F] maps its own extremes to 0 and 1, but those of the `signal` share theirs."""
    require_no_infinity(array, name)
    low, high = (each.reduce(array, axis=0).astype(float) for each in (np.fmin, np.fmax))
    if signal:
        low[signal], high[signal] = np.fmin.reduce(low[signal]), np.fmax.reduce(high[signal])
    low = np.nan_to_num(low)
    return Preprocess(
        shape=array.shape[1:],
        low=low.tolist(),
        high=np.where(high > low, high, low + 1).tolist(),
        arrays=True,
        signal=(signal.start, signal.stop) if signal else None,
    )


def value_range(array: np.ndarray, preprocess: Preprocess, name: str) -> tuple[ArrayLike, ArrayLike]:
    """The values of a batch that mean 0 and 1."""
    if not array.size or array.dtype.kind not in "biuf":
        raise UserError(f"{name} holds no numbers.")
    if len(preprocess.shape) > 1:
        tones = tones_of_each(channels_first(array, name, preprocess.shape[0]), name)
        if all(np.isnan(each.low) for each in tones):
            raise UserError(f"{name} holds only NaN or infinite values.")
        return range_for(tones, preprocess)
    if array.shape[1:] != preprocess.shape:
        raise UserError(f"{name} has the shape {array.shape}, but the model takes vectors of {preprocess.shape[0]}.")
    require_no_infinity(array, name)
    low, high = np.array(preprocess.low), np.array(preprocess.high)
    usual = torch.tensor(np.asarray(array[:SAMPLE], float)).nanmedian(0).values.numpy()
    if (far := np.abs((usual - low) / (high - low) - 0.5) > 0.5 + SLACK).mean() > 0.5:
        first = int(far.argmax())
        raise UserError(
            f"{name} is in other units than the model's: feature {first + 1} is about {usual[first]:g}, "
            f"and ran from {low[first]:g} to {high[first]:g} in training. Give it in those units."
        )
    return low, high


def whole_array(array: np.ndarray, between: tuple[Any, Any], preprocess: Preprocess, name: str) -> Whole:
    """Of a batch. One of the model's own size is its output, and so is not refused for being less than the crop."""
    low, high = between
    if len(preprocess.shape) == 1:
        return Whole(torch.from_numpy((array - low) / (high - low)).float())
    x, crop = torch.from_numpy(in_range(channels_first(array, name, preprocess.shape[0]), low, high)), preprocess.crop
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
    channels = preprocess.shape[0]
    one = array.ndim == 2 or (array.ndim == 3 and (array.shape[2] in (1, 3, channels) or array.shape[0] == channels))
    return array[None] if one else array


def in_units(edited: Tensor, x: Tensor, values: np.ndarray, low: ArrayLike, high: ArrayLike) -> np.ndarray:
    """`values`, which were scaled to `x`, as `edited` has them, in their own type. What did not change stays exact."""
    exact = np.result_type(values, np.float32)
    new = np.asarray(low, exact) + edited.numpy() * (np.asarray(high, exact) - np.asarray(low, exact))
    if values.dtype.kind in "iu":
        new = new.round().clip(np.iinfo(values.dtype).min, np.iinfo(values.dtype).max)
    elif values.dtype.kind == "b":
        new = new > 0.5
    kept = (edited == x).numpy() | (no_data(values) if values.ndim > 2 else np.isnan(values))
    return np.where(~kept, new.astype(values.dtype), values).astype(values.dtype)


def unscaled(x: Tensor, preprocess: Preprocess) -> Tensor:
    """The model's output → the units of the arrays that it was trained on, or else 0..1."""
    return in_data_units(1 - x if preprocess.invert else x, preprocess)


def in_data_units(x: Tensor, preprocess: Preprocess) -> Tensor:
    """A stack's channels each have a range, so it is given in its own units even if it came from files."""
    if not (preprocess.arrays or is_stack(preprocess.shape)):
        return x
    low, high = (
        torch.tensor(each).view(-1, *(1,) * (len(preprocess.shape) - 1)) for each in (preprocess.low, preprocess.high)
    )
    return low + x * (high - low)


def laid_out_as(batch: np.ndarray, given: np.ndarray) -> np.ndarray:
    """[N, *shape] → the axes that were given, as far as its size allows."""
    if batch.ndim == 4 and given.ndim > 2:
        channels, first, last = batch.shape[1], given.shape[-3], given.shape[-1]
        if (first != channels == last) if is_stack(batch.shape[1:]) else last == 3:
            batch = batch.transpose(0, 2, 3, 1)
    return batch.reshape(given.shape) if batch.size == given.size else batch
