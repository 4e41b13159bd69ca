"""Turns one image, however it was saved, into the model's input."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import EllipsisType
from typing import IO

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.nn import functional as F

from gvae_cli.core import UserError
from gvae_cli.data.config import Preprocess

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm"}
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
MAX_PIXELS = 64_000_000
MOST_LARGER, DARKEST = 1.5, 1 / 16
LUMA = (0.299, 0.587, 0.114)
Crop = bool | tuple[int, int]
"""As `Preprocess.crop`."""

warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # Our own, lower limit applies.


@contextmanager
def opened(source: Path | IO[bytes], name: str = "") -> Iterator[Image.Image]:
    """An image file. Whatever goes wrong as it is decoded is put down to it."""
    name = name or str(source)
    too_large = UserError(f"{name} has more than {MAX_PIXELS:,} pixels, which is the limit. Shrink it first.")
    try:
        with Image.open(source, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            yield image
    except Image.DecompressionBombError as error:
        raise too_large from error
    except Image.UnidentifiedImageError as error:
        raise UserError(f"{name} is not an image that can be read. Replace or remove it.") from error
    except IsADirectoryError as error:
        raise UserError(f"{name} is a folder. Name the images in it.") from error
    except FileNotFoundError as error:
        raise UserError(f"{name} does not exist.") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise UserError(f"Cannot read the image {name}: {error}. Replace or remove it.") from error


def read_image(source: Path | IO[bytes], name: str = "") -> np.ndarray:
    """An image file as `to_array` gives it."""
    with opened(source, name) as image:
        return to_array(image)


def to_array(image: Image.Image) -> np.ndarray:
    """[C, H, W], upright, on white where transparent. Grey is one channel; deep images keep their values."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        return np.nan_to_num(np.array(image, np.float32))[None]
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode in ("1", "L"):
        return np.array(image.convert("L"))[None]
    rgb = np.array(image.convert("RGB")).transpose(2, 0, 1)
    return rgb[:1] if np.array_equal(rgb[0], rgb[1]) and np.array_equal(rgb[1], rgb[2]) else rgb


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
            "Remove or enlarge it, or train with a smaller --crop."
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


def prepare(original: np.ndarray, preprocess: Preprocess, name: str = "An image") -> Tensor:
    """An array from `read_image` → uint8 [*shape]."""
    if len(preprocess.shape) != 3:
        raise UserError("This model takes vectors of features, not images.")
    x = torch.from_numpy(original)[window(original.shape, preprocess.crop, name)]
    if x.dtype != torch.uint8:
        low, high = preprocess.low[0], preprocess.high[0]
        x = ((x - low) / (high - low) * 255).round().clamp(0, 255).to(torch.uint8)
    x = conform(x[None], preprocess.shape)[0]
    return 255 - x if preprocess.invert else x


def require_familiar(original: np.ndarray, preprocess: Preprocess, name: str) -> None:
    """An edit of an image at another scale, or in other units, would spoil it and still look like a success."""
    if preprocess.frame and (side := max(original.shape[1:])) > MOST_LARGER * preprocess.frame:
        raise UserError(
            f"{name} is {side:,} pixels across, but the model's crop was cut from images of {preprocess.frame:,}, "
            "so it would see another part. Resize it, or train without --crop on images that are cut to the subject."
        )
    low, high = preprocess.low[0], preprocess.high[0]
    if original.dtype != np.uint8 and 0 < (top := original.max()) - low < DARKEST * (high - low):
        raise UserError(
            f"The values of {name} reach only {top:g}, but this model takes {low:g} to {high:g} as black to white. "
            "Rescale it, or save it in 8 bits."
        )


def from_pixels(original: np.ndarray, preprocess: Preprocess, name: str) -> tuple[Tensor, Whole]:
    """An array from `read_image` → the model's input, [1, *shape] in 0..1, and the image at its own size."""
    x = prepare(original, preprocess, name)[None] / 255
    require_familiar(original, preprocess, name)
    low, high = (0, 255) if original.dtype == np.uint8 else (preprocess.low[0], preprocess.high[0])
    return x, Whole((torch.from_numpy(original)[None].float() - low) / (high - low), preprocess.crop)
