"""Decodes an image file to its values, as its own tags describe them."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from gvae_cli.core import UserError
from gvae_cli.data.volumes import START, require_picture

JPEG = (".jpg", ".jpeg", ".jpe", ".jfif")
SUFFIXES = {".png", *JPEG, ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm", ".pnm"}
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
TIFF_STARTS, PNG_START = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), b"\x89PNG"
MAX_PIXELS = 64_000_000
Range = tuple[Any, Any]
"""The values that mean black and white: numbers, or for a stack arrays of [C, 1, 1]."""

warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # Our own, lower limit applies.


@dataclass(frozen=True)
class Raster:
    values: np.ndarray
    """[C, H, W], upright, on white where transparent. Grey is one channel, and NaN is no data."""
    declared: Range | None = None
    """What the file's tags say of its range."""
    paged: bool = False
    """Whether it is a TIFF of channels, which Pillow can't write."""


def is_stack(shape: Sequence[int]) -> bool:
    """Whether an example is an image with channels that are neither grey nor colour."""
    return len(shape) == 3 and shape[0] not in (1, 3)


def too_large(name: str) -> UserError:
    return UserError(f"{name} has more than {MAX_PIXELS:,} pixels, which is the limit. Shrink it first.")


@contextmanager
def decoding(name: str) -> Iterator[None]:
    """Whatever goes wrong as an image is decoded is put down to it."""
    try:
        yield
    except Image.DecompressionBombError as error:
        raise too_large(name) from error
    except Image.UnidentifiedImageError as error:
        raise UserError(f"{name} is not an image that can be read. Replace or remove it.") from error
    except IsADirectoryError as error:
        raise UserError(f"{name} is a folder. Name the images in it.") from error
    except FileNotFoundError as error:
        raise UserError(f"{name} does not exist.") from error
    except (OSError, ValueError, SyntaxError, RuntimeError, LookupError) as error:
        raise UserError(f"Cannot read the image {name}: {error}. Replace or remove it.") from error


@contextmanager
def opened(source: Path | IO[bytes], name: str = "") -> Iterator[Image.Image]:
    with decoding(name := name or str(source)), Image.open(source, formats=FORMATS) as image:
        if image.width * image.height > MAX_PIXELS:
            raise too_large(name)
        yield image


def read_image(source: Path | IO[bytes], name: str = "") -> Raster:
    """Pillow reads most files. It keeps only 8 bits of deep colour, and knows few of a scientific TIFF's tags."""
    name = name or str(source)
    with decoding(name), source.open("rb") if isinstance(source, Path) else nullcontext(source) as file:
        file.seek(0)
        require_picture(name, start := file.read(START))
        if start.startswith(TIFF_STARTS):
            from gvae_cli.data.tiffs import read_tiff  # Few data sets need tifffile.

            if raster := read_tiff(file, name):
                return raster
        with opened(file, name) as image:
            if image.format not in ("MPO", "TIFF") and getattr(image, "n_frames", 1) > 1:
                raise UserError(f"{name} has several frames. Save each as a file of its own.")
            if start.startswith(PNG_START) and start[24] == 16:  # The header chunk's bit depth.
                return deep_png(file, start, image.getexif().get(ExifTags.Base.Orientation, 1))
            return from_pillow(image)


def deep_png(file: IO[bytes], start: bytes, orientation: int) -> Raster:
    """An sBIT chunk says that fewer bits were scaled up to 16, though some scanners leave them as they were."""
    import imagecodecs  # Few files need it.

    file.seek(0)
    values = np.moveaxis(np.atleast_3d(imagecodecs.png_decode(file.read())), 2, 0)
    values = upright(values if len(values) % 2 else on_white(values), orientation)
    if not (bits := start.partition(b"sBIT")[2][:1]):
        return Raster(as_grey(values))
    return Raster(as_grey(values), (0, 2 ** bits[0] - 1 if values.max() < 2 ** bits[0] else 65535))


def upright(values: np.ndarray, orientation: int) -> np.ndarray:
    """[C, H, W] under an EXIF orientation."""
    turned = values.swapaxes(1, 2) if orientation in range(5, 9) else values
    axes = {2: (2,), 3: (1, 2), 4: (1,), 6: (2,), 7: (1, 2), 8: (1,)}.get(orientation, ())
    return np.ascontiguousarray(np.flip(turned, axes))


def opaque(values: np.ndarray) -> int:
    """The alpha that hides all behind it."""
    return np.iinfo(values.dtype).max if values.dtype.kind in "iu" else 1


def on_white(values: np.ndarray) -> np.ndarray:
    """[C + 1, H, W], the last being alpha → [C, H, W]."""
    full = opaque(values)
    if (values[-1] == full).all():
        return values[:-1]
    shown = full - values[-1] / np.float32(full) * (np.float32(full) - values[:-1])
    return (shown if full == 1 else shown.round()).astype(values.dtype)


def as_grey(values: np.ndarray) -> np.ndarray:
    return values[:1] if len(values) == 3 and all(np.array_equal(values[0], each) for each in values[1:]) else values


def from_pillow(image: Image.Image) -> Raster:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        values = np.array(image)
        return Raster(values.astype(values.dtype.newbyteorder("="))[None])
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode in ("1", "L"):
        return Raster(np.array(image.convert("L"))[None])
    return Raster(as_grey(np.array(image.convert("RGB")).transpose(2, 0, 1)))
