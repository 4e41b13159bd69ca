"""Turns one image, however it was saved, into the model's input."""

import warnings
from pathlib import Path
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
LUMA = (0.299, 0.587, 0.114)

warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # Our own, lower limit applies.


def read_image(source: Path | IO[bytes], name: str = "") -> np.ndarray:
    """An image file as `to_array` gives it."""
    name = name or str(source)
    too_large = UserError(f"{name} has more than {MAX_PIXELS:,} pixels, which is the limit. Shrink it first.")
    try:
        with Image.open(source, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            return to_array(image)
    except Image.DecompressionBombError as error:
        raise too_large from error
    except Image.UnidentifiedImageError as error:
        raise UserError(f"{name} is not an image that can be read. Replace or remove it.") from error
    except FileNotFoundError as error:
        raise UserError(f"{name} does not exist.") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise UserError(f"Cannot read the image {name}: {error}. Replace or remove it.") from error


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


def conform(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """[N, C, H, W] → [N, *shape], by averaging areas when shrinking. uint8 stays uint8."""
    if x.shape[1:] == shape:
        return x
    channels, *size = shape
    y = x.float()
    if y.shape[1] == 3 and channels == 1:
        y = (y * y.new_tensor(LUMA)[:, None, None]).sum(1, keepdim=True)
    if size[0] <= y.shape[2] and size[1] <= y.shape[3]:
        y = F.interpolate(y, size, mode="area")
    else:
        y = F.interpolate(y, size, mode="bilinear", antialias=True)
    y = y.expand(-1, channels, -1, -1)
    return y.round().to(torch.uint8) if x.dtype == torch.uint8 else y


def window(original: np.ndarray, preprocess: Preprocess) -> tuple[slice, slice, slice]:
    """The part of an image, [C, H, W], that the model sees."""
    _, height, width = original.shape
    rows, columns = (min(height, width),) * 2 if preprocess.crop else (height, width)
    top, left = (height - rows) // 2, (width - columns) // 2
    return slice(None), slice(top, top + rows), slice(left, left + columns)


def prepare(original: np.ndarray, preprocess: Preprocess) -> Tensor:
    """An array from `read_image` → uint8 [*shape]."""
    if len(preprocess.shape) != 3:
        raise UserError("This model takes vectors of features, not images.")
    x = torch.from_numpy(original)[window(original, preprocess)]
    if x.dtype != torch.uint8:
        low, high = preprocess.low[0], preprocess.high[0]
        x = ((x - low) / (high - low) * 255).round().clamp(0, 255).to(torch.uint8)
    x = conform(x[None], preprocess.shape)[0]
    return 255 - x if preprocess.invert else x


def unprepare(x: Tensor, original: np.ndarray, preprocess: Preprocess) -> np.ndarray:
    """Undo `prepare`: [*shape] in 0..1 → the original's size, channels and units. What was cropped off stays."""
    restored, seen = original.copy(), window(original, preprocess)
    x = conform((1 - x if preprocess.invert else x)[None], restored[seen].shape)[0]
    low, high = preprocess.low[0], preprocess.high[0]
    restored[seen] = ((255 * x).round() if original.dtype == np.uint8 else low + x * (high - low)).numpy()
    return restored
