"""A TIFF of channels, held so that it can be changed and written back in its own layout and depth."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gvae_cli.core import UserError
from gvae_cli.data.arrays import in_units
from gvae_cli.data.ranges import in_range
from gvae_cli.data.rasters import Range, Raster


@dataclass(frozen=True)
class Stack:
    path: Path
    raster: Raster

    def write(self, target: Path, change: Callable[[Tensor], Tensor], _move: object, between: Range) -> Tensor:
        """As `Original.write`."""
        x = torch.from_numpy(in_range(self.raster.values, *between))[None]
        self.save(target, in_units((edited := change(x))[0], x[0], self.raster.values, *between))
        return edited

    def save(self, target: Path, values: np.ndarray) -> None:
        """The description is copied as it is, and with it ImageJ's or OME's names of the channels."""
        from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, imwrite  # Few data sets need it.

        with TiffFile(self.path) as tiff:
            page, tags = tiff.series[0].keyframe, tiff.series[0].keyframe.tags
            changed = page.photometric == PHOTOMETRIC.MINISWHITE or tags.valueof("Orientation", 1) != 1
            if changed or values.dtype != page.dtype:
                raise UserError(f"{self.path} is inverted, turned or masked by its tags, and can't be written back so.")
            own = [name for name in ("IJMetadata", "IJMetadataByteCounts", "MaxSampleValue") if name in tags]
            samples = page.planarconfig if page.samplesperpixel > 1 else None
            imwrite(
                target,
                np.moveaxis(values, 0, 2) if page.axes.endswith("S") else values,
                byteorder=tiff.byteorder,
                photometric=page.photometric if samples else "minisblack",
                planarconfig=samples,
                extrasamples=page.extrasamples or None,
                compression=None if page.compression == COMPRESSION.NONE else "zlib",
                resolution=page.resolution,
                resolutionunit=page.resolutionunit,
                description=page.description.encode() if len(tiff.series) == 1 else None,
                metadata=None,
                extratags=[tags[name].astuple() for name in own],
            )
