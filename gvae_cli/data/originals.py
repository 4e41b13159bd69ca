"""An image file, held so that it can be changed and written back in its own mode, depth and format."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps, JpegImagePlugin, PpmImagePlugin, TiffImagePlugin
from torch import Tensor

from gvae_cli.core import UserError
from gvae_cli.data.arrays import in_units
from gvae_cli.data.ranges import in_range
from gvae_cli.data.rasters import Range, Raster, from_pillow, opened, read_image, upright
from gvae_cli.data.stacks import Stack

Change = Callable[[Tensor], Tensor]
"""Of [1, C, H, W], in 0..1."""
MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I", "F")
LOSSLESS_TIFF = ("raw", "tiff_lzw", "tiff_adobe_deflate", "packbits")


def saving_options(image: Image.Image) -> dict[str, Any]:
    """A JPEG keeps its own tables, so that blocks which don't change are hardly altered. No other format loses."""
    options = {
        key: image.info[key] for key in ("icc_profile", "dpi", "transparency") if image.info.get(key) is not None
    }
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        sampling = JpegImagePlugin.get_sampling(image)
        return options | {"format": "JPEG", "qtables": image.quantization, "subsampling": sampling}
    compression = image.info.get("compression")
    own: dict[str | None, dict[str, Any]] = {
        "PNG": {"compress_level": 3},
        "WEBP": {"lossless": True, "exact": True},
        "TIFF": {"compression": compression if compression in LOSSLESS_TIFF else "tiff_adobe_deflate"},
    }
    return options | {"format": image.format} | own.get(image.format, {})


def pillow_keeps_depth(image: Image.Image, path: Path) -> bool:
    """It reads only the upper 8 bits of 16-bit colour, and writes signed 16-bit grey in 32."""
    if image.mode.startswith("I;16"):
        return True
    if image.format == "PNG":
        with path.open("rb") as file:
            return file.read(25)[24] < 16  # The header chunk comes first, and this is its bit depth.
    return not isinstance(image, TiffImagePlugin.TiffImageFile) or 16 not in image.tag_v2.get(
        TiffImagePlugin.BITSPERSAMPLE, ()
    )


def all_bits(image: Image.Image, path: Path) -> np.ndarray:
    """[H, W, C] of 16 bits, upright."""
    import imagecodecs  # Few files need it.

    array, exif = imagecodecs.imread(path, str(image.format).lower()), image.getexif()
    planar = array.ndim == 3 and exif.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2
    planes = array if planar else np.moveaxis(np.atleast_3d(array), 2, 0)
    return np.moveaxis(upright(planes, exif.get(ExifTags.Base.Orientation, 1)), 0, 2)


def save_all_bits(target: Path, values: np.ndarray, kind: str) -> None:
    """[H, W, C], as a TIFF or a PNG."""
    import imagecodecs  # Few files need them.
    import tifffile

    channels, array = values.shape[2], np.ascontiguousarray(values.squeeze())
    if kind != "TIFF":
        return imagecodecs.imwrite(target, array, kind.lower())
    colour, alpha = "rgb" if channels > 2 else "minisblack", None if channels % 2 else ["unassalpha"]
    tifffile.imwrite(target, array, photometric=colour, extrasamples=alpha, metadata=None)


def obstacle(image: Image.Image) -> str | None:
    """Why a file could not be written back as it is."""
    if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:  # A phone's JPEG may carry a depth map.
        return "has several frames, and only one can be edited. Save each as a file of its own"
    deep_inks = image.mode == "CMYK" and 16 in image.getexif().get(TiffImagePlugin.BITSPERSAMPLE, ())
    if deep_inks or (image.mode not in MODES and not image.mode.startswith("I;16")):
        return f"is in the mode {image.mode}, which can't be edited. Convert it to RGB"
    inverted = image.mode.startswith("I") and image.getexif().get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0
    if inverted or (isinstance(image, PpmImagePlugin.PpmImageFile) and image.tile[0][0] == "ppm"):
        return "has a depth that can't be written back. Convert it to PNG or TIFF"
    return None


def with_alpha(x: Tensor, change: Change, move: Change) -> Tensor:
    """The model sees an image on white. It stays as clear as it was, unless more is needed to show the change."""
    colour, alpha = x[:, :-1], x[:, -1:]
    shown = change(before := 1 - alpha * (1 - colour))
    new_alpha = torch.maximum(move(alpha), 1 - shown.amin(1, keepdim=True))
    changed = torch.cat([1 - (1 - shown) / new_alpha.clamp(min=1e-6), new_alpha], dim=1)
    return changed.where(((shown != before) | (new_alpha - alpha).abs().gt(1e-4)).any(1, keepdim=True), x)


def with_inks(x: Tensor, change: Change, move: Change) -> Tensor:
    """CMYK. The black ink stays, unless the change needs less of it."""
    shown = change((1 - x[:, :3]) * (1 - x[:, 3:]))
    black = torch.minimum(move(x[:, 3:]), 1 - shown.amax(1, keepdim=True) + 1e-6)
    return torch.cat([(1 - shown / (1 - black)).where(black < 1, x[:, :3]), black], dim=1)


@dataclass(frozen=True)
class Original:
    path: Path
    raster: Raster
    image: Image.Image
    """Upright."""
    deep: np.ndarray | None
    """All the bits, where `image` lacks some."""
    options: dict[str, Any]

    @classmethod
    def read(cls, path: Path, raster: Raster | None = None) -> "Original":
        """`raster` is its pixels, if they have been read already."""
        with opened(path) as image:
            if reason := obstacle(image):
                raise UserError(f"{path} {reason}.")
            deep = None if pillow_keeps_depth(image, path) else all_bits(image, path)
            options, turned = saving_options(image), ImageOps.exif_transpose(image)
            if "exif" in turned.info and image.format != "TIFF":
                options["exif"] = turned.getexif().tobytes()  # Written afresh, it has no preview of the original.
            is_plain = image.format != "TIFF" and deep is None and not image.mode.startswith("I")
            raster = raster or (from_pillow(turned) if is_plain else read_image(path))
            return cls(path, raster, turned, deep, options)

    def write(self, target: Path, change: Change, move: Change, between: Range) -> Tensor:
        """`move` is the part of `change` that only moves pixels, and so applies to transparency too.

        Gives the changed image as the model would see it whole: [1, C, H, W] in 0..1.
        """
        image, seen, (low, high) = self.image, list[Tensor](), between
        mode = {"1": "L", "P": "RGBA" if image.has_transparency_data else "RGB"}.get(image.mode, image.mode)
        values = (
            np.atleast_3d(np.array(image if mode == image.mode else image.convert(mode)))
            if self.deep is None
            else self.deep
        )
        blank = torch.from_numpy(np.isnan(self.raster.values).any(0))

        def recorded(x: Tensor) -> Tensor:
            seen.append(change(x))
            return seen[0]

        x = torch.from_numpy(in_range(values, low, high)).permute(2, 0, 1)[None].masked_fill_(blank, 0)
        if not x.shape[1] % 2:
            x[:, -1].clamp_(max=1)  # Alpha fills its type, even where the colours do not.
        if image.mode == "CMYK":
            edited = with_inks(x, recorded, move)
        else:
            edited = recorded(x) if x.shape[1] % 2 else with_alpha(x, recorded, move)
        edited = edited.where(~blank, x) if blank.any() else edited
        self.save(target, in_units(edited[0].permute(1, 2, 0), x[0].permute(1, 2, 0), values, low, high), values)
        return seen[0]

    def save(self, target: Path, values: np.ndarray, before: np.ndarray) -> None:
        if self.deep is not None:
            save_all_bits(target, values, self.options["format"])
            return
        mode = self.image.mode
        image = Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)
        if mode == "1":
            image = image.convert("1", dither=Image.Dither.NONE)
        elif mode == "P":
            image = nearest_in_palette(self.image, values, before)
        elif mode == "CMYK":
            image = Image.frombytes(mode, image.size, values.tobytes())
        image.save(target, **self.options)


def nearest_in_palette(image: Image.Image, values: np.ndarray, before: np.ndarray) -> Image.Image:
    """A copy of a palette image, in which each pixel that changed has the entry that is nearest its new value."""
    from scipy.spatial import KDTree  # Slow to import.

    entries = image.crop((0, 0, len(image.getpalette() or ()) // 3, 1))
    entries.putdata(range(entries.width))
    palette = np.array(entries.convert("RGBA"))[0, :, : values.shape[2]]
    indices, changed = np.array(image), (values != before).any(2)
    indices[changed] = KDTree(palette).query(values[changed])[1]
    (result := image.copy()).frombytes(indices.tobytes())
    return result


def read_original(path: Path) -> Original | Stack:
    raster = read_image(path) if path.suffix.lower() in (".tif", ".tiff") else None
    return Stack(path, raster) if raster and raster.paged else Original.read(path, raster)
