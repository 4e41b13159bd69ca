"""An image file, held so that it can be changed and written back in its own mode, depth and format."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps, JpegImagePlugin
from torch import Tensor

from gvae_cli.core import UserError
from gvae_cli.data.arrays import in_units
from gvae_cli.data.config import Preprocess
from gvae_cli.data.pixels import opened, to_array

Change = Callable[[Tensor], Tensor]
"""Of [1, C, H, W], in 0..1."""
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


def has_deep_channels(image: Image.Image, path: Path) -> bool:
    """Whether a file has several channels of 16 bits, of which Pillow reads only the upper 8."""
    if len(image.getbands()) == 1:
        return False
    if image.format == "PNG":
        with path.open("rb") as file:
            return file.read(25)[24] == 16  # The header chunk comes first, and this is its bit depth.
    return image.format == "TIFF" and 16 in image.tag_v2.get(258, ())  # type: ignore[attr-defined]


def deep_channels(image: Image.Image, path: Path) -> np.ndarray:
    """uint16 [H, W, C], upright."""
    import imagecodecs  # Few files need it.

    array = imagecodecs.imread(path, codec=str(image.format).lower())
    planes = [
        Image.fromarray(each) for each in (np.moveaxis(array, 2, 0) if array.shape[:2] == image.size[::-1] else array)
    ]
    for plane in planes:
        plane.getexif().update(image.getexif())
    return np.stack([np.array(ImageOps.exif_transpose(plane)) for plane in planes], axis=2)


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
    image: Image.Image
    """Upright."""
    deep: np.ndarray | None
    """All the bits, where `image` lacks some."""
    options: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Original":
        with opened(path) as image:
            if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:  # A phone's JPEG may carry a depth map.
                raise UserError(
                    f"{path} has several frames, and only one can be edited. Save each as a file of its own."
                )
            deep = deep_channels(image, path) if has_deep_channels(image, path) else None
            options, upright = saving_options(image), ImageOps.exif_transpose(image)
            if "exif" in upright.info and image.format != "TIFF":
                options["exif"] = upright.info["exif"]
            return cls(path, upright, deep, options)

    @property
    def pixels(self) -> np.ndarray:
        """As `read_image` gives them."""
        return to_array(self.image)

    def write(self, target: Path, change: Change, move: Change, preprocess: Preprocess) -> Tensor:
        """`move` is the part of `change` that only moves pixels, and so applies to transparency too.

        Gives the changed image as the model would see it whole: [1, C, H, W] in 0..1.
        """
        image, seen = self.image, list[Tensor]()
        if self.deep is not None:
            values, low, high = self.deep, 0.0, 65535.0
        elif image.mode.startswith(("I", "F")):
            values, low, high = np.array(image)[..., None], preprocess.low[0], preprocess.high[0]
        else:
            mode = {"1": "L", "P": "RGBA" if image.has_transparency_data else "RGB"}.get(image.mode, image.mode)
            values, low, high = np.atleast_3d(np.array(image.convert(mode))), 0.0, 255.0

        def recorded(x: Tensor) -> Tensor:
            seen.append(change(x))
            return seen[0]

        x = (torch.from_numpy(values.astype(np.float32)).nan_to_num(0).permute(2, 0, 1)[None] - low) / (high - low)
        if image.mode == "CMYK":
            edited = with_inks(x, recorded, move)
        else:
            edited = recorded(x) if x.shape[1] % 2 else with_alpha(x, recorded, move)
        self.save(target, in_units(edited[0].permute(1, 2, 0), x[0].permute(1, 2, 0), values, low, high), values)
        return seen[0]

    def save(self, target: Path, values: np.ndarray, before: np.ndarray) -> None:
        if self.deep is not None:
            import imagecodecs

            imagecodecs.imwrite(target, np.ascontiguousarray(values), codec=self.options["format"].lower())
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
