"""Turns one image, however it was saved, into the model's input."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import EllipsisType

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gvae_cli.core import UserError
from gvae_cli.data.config import Preprocess
from gvae_cli.data.ranges import in_range, range_for, tones_of
from gvae_cli.data.rasters import Range, Raster, is_stack

MOST_LARGER = 1.5
FAINTEST, FULL_INK = 8, 230
LUMA = (0.299, 0.587, 0.114)
Crop = bool | tuple[int, int]
"""As `Preprocess.crop`."""


def with_channels(x: Tensor, channels: int) -> Tensor:
    """[N, C, H, W] of floats, as grey or as colour."""
    if x.shape[1] == 3 and channels == 1:
        return (x * x.new_tensor(LUMA)[:, None, None]).sum(1, keepdim=True)
    return x.expand(-1, channels, -1, -1)


def conform(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """[N, C, H, W] → [N, *shape], by averaging areas when shrinking. uint8 stays uint8."""
    if x.shape[1:] == shape:
        return x
    channels, *size = shape
    y = with_channels(x.float(), min(channels, x.shape[1]))
    if size[0] <= y.shape[2] and size[1] <= y.shape[3]:
        y = F.interpolate(y, size, mode="area")
    else:
        y = F.interpolate(y, size, mode="bilinear", antialias=True)
    y = with_channels(y, channels)
    return y.round().to(torch.uint8) if x.dtype == torch.uint8 else y


def window(size: Sequence[int], crop: Crop, name: str = "An image") -> tuple[EllipsisType, slice, slice]:
    """The part that the model sees, of images whose last two axes have this `size`."""
    height, width = size[-2:]
    rows, columns = crop if isinstance(crop, tuple) else (min(height, width),) * 2 if crop else (height, width)
    if rows > height or columns > width:
        raise UserError(
            f"{name} is {height}x{width} pixels (height x width), which is less than the crop of {rows}x{columns}. "
            "Remove or enlarge it, or use a smaller --crop."
        )
    top, left = (height - rows) // 2, (width - columns) // 2
    return ..., slice(top, top + rows), slice(left, left + columns)


@dataclass(frozen=True)
class Whole:
    """Examples at their own size: [N, C, H, W], or vectors, as floats. 0..1 is the training data's range."""

    x: Tensor
    crop: Crop = False

    def seen(self, preprocess: Preprocess, zoom: float = 1) -> Tensor:
        """The model's input or, with a `zoom`, the same view with more pixels."""
        if self.x.dim() == 2:
            return self.x
        channels, *size = preprocess.shape
        part = self.x[window(self.x.shape, self.crop)].clamp(0, 1)
        x = conform(part, (channels, *(round(zoom * side) for side in size)))
        return 1 - x if preprocess.invert else x


def levelled(x: Tensor) -> Tensor:
    """uint8 [C, H, W] of a drawing → its ink on black, at full strength, whatever the paper and the pen."""
    ink, reach = x.float(), min(x.shape[1:]) // 6
    if 2 * ink.median() > ink.min() + ink.max():
        ink = 255 - ink
    paper = F.max_pool2d(-F.max_pool2d(-ink, 2 * reach + 1, 1, reach), 2 * reach + 1, 1, reach)
    ink = ink - paper
    if (darkest := float(ink.max())) >= FAINTEST:
        ink = ink * max(1, FULL_INK / darkest)
    return ink.round().to(torch.uint8)


def require_images(preprocess: Preprocess) -> None:
    if len(preprocess.shape) != 3:
        raise UserError("This model takes vectors of features, not images.")


def range_of(raster: Raster, preprocess: Preprocess, name: str) -> Range:
    """Of one image that is given to a trained model."""
    require_images(preprocess)
    return range_for([tones_of(raster.values, name, raster.declared)], preprocess)


def prepare(values: np.ndarray, between: Range, preprocess: Preprocess, name: str = "An image") -> Tensor:
    """A raster's values → uint8 [*shape]."""
    values = values[window(values.shape, preprocess.crop, name)]
    if len(values) == 3 and values.dtype == np.uint16 and between == (0, 65535):
        values = values >> 8  # As every other reader of 16-bit colour does.
    elif values.dtype != np.uint8 or is_stack(values.shape) or between != (0, 255):
        values = (255 * in_range(values, *between).clip(0, 1)).round()
    x = conform(torch.from_numpy(values.astype(np.uint8, copy=False))[None], preprocess.shape)[0]
    x = 255 - x if preprocess.invert else x
    return levelled(x) if preprocess.level else x


def require_framed(side: int, preprocess: Preprocess, name: str) -> None:
    """At another scale, the model would read and edit another part of an image, and seem to succeed."""
    if preprocess.frame and side > MOST_LARGER * preprocess.frame:
        raise UserError(
            f"{name} is {side:,} pixels across, but the model's crop was cut from images of {preprocess.frame:,}, "
            "so it would see another part. Resize it, or train without --crop on images that are cut to the subject."
        )


def model_input(raster: Raster, between: Range, preprocess: Preprocess, name: str) -> Tensor:
    """One image that is given to a trained model → [*shape] in 0..1."""
    require_framed(max(raster.values.shape[1:]), preprocess, name)
    return prepare(raster.values, between, preprocess, name) / 255


def from_pixels(raster: Raster, preprocess: Preprocess, name: str) -> tuple[Tensor, Whole]:
    """The model's input, [1, *shape] in 0..1, and the image at its own size."""
    x = model_input(raster, between := range_of(raster, preprocess, name), preprocess, name)[None]
    return x, Whole(torch.from_numpy(in_range(raster.values, *between))[None], preprocess.crop)
