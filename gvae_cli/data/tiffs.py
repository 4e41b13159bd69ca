"""Scientific TIFFs: pages, extra channels, deep values, and the tags that say what those mean."""

import logging
from typing import IO

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from gvae_cli.core import UserError
from gvae_cli.data.rasters import MAX_PIXELS, Range, Raster, as_grey, is_stack, on_white, opaque, too_large, upright
from gvae_cli.data.volumes import MOST_PAGES, SLICES

CHANNEL_AXES = "CSIQ"
"""tifffile's letters for channels, samples, and pages of no stated meaning. The rest are depth, time and the like."""
PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)

logging.getLogger("tifffile").setLevel(logging.ERROR)  # It remarks on every tag that it finds odd.


def declared_range(page: TiffPage) -> Range | None:
    """Some writers give each file's own extremes here, so only a limit that is a number of bits is believed."""
    if page.dtype is None or page.dtype.kind != "u":
        return None
    if page.bitspersample < 8 * page.dtype.itemsize:
        return 0, 2**page.bitspersample - 1
    top = int(np.max(page.tags.valueof("MaxSampleValue") or page.tags.valueof("SMaxSampleValue") or 0))
    return (0, top) if 0 < top < 2**page.bitspersample - 1 and not top & (top + 1) else None


def is_alpha(page: TiffPage, last: np.ndarray) -> bool:
    """Libraries tag any fourth channel as alpha. A real one is flat, or is fully opaque in more than a stray pixel."""
    tagged = bool({EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA} & set(page.extrasamples))
    return tagged and bool((last == opaque(last)).mean() > 0.025 or last.min() == last.max())


def read_tiff(file: IO[bytes], name: str) -> Raster | None:
    """None for an ordinary picture, which Pillow reads."""
    file.seek(0)
    with TiffFile(file, name="image") as tiff:
        series, *others = tiff.series
        page, sizes = series.keyframe, dict(zip(series.axes, series.shape, strict=True))
        if page.imagewidth * page.imagelength > MAX_PIXELS:
            raise too_large(name)
        extra = {axis: size for axis, size in sizes.items() if axis not in "YX" and size > 1}
        whole = [each for each in others if not each.keyframe.is_reduced]
        pages = [series, *whole]
        channels = int(np.prod(list(extra.values()))) * len(pages)
        stacked = bool(whole or extra.keys() - {"S"})
        alike = all(each.shape == series.shape for each in whole)
        unnamed = "C" not in extra and stacked and channels > MOST_PAGES
        if extra.keys() - set(CHANNEL_AXES) or unnamed:
            tag = " If the pages are channels, tag them so, as ImageJ and OME do." * unnamed
            raise UserError(
                f"{name} has several frames: it is a volume or a time series of {channels} planes. {SLICES}{tag}"
            )
        if stacked and (not alike or page.samplesperpixel > 1):
            raise UserError(
                f"{name} has several frames, which are not the channels of one image. Save each as a file of its own."
            )
        if channels * page.imagewidth * page.imagelength > 4 * MAX_PIXELS:
            raise UserError(f"{name} has more than {4 * MAX_PIXELS:,} values, which is the limit. Shrink it first.")
        if page.photometric not in PLAIN or page.bitspersample < 8:
            return None
        planes = [each.asarray() for each in pages]
        order = [series.axes.index(axis) for axis in "YX"]
        values = np.concatenate(
            [np.moveaxis(each, order, (-2, -1)).reshape(-1, sizes["Y"], sizes["X"]) for each in planes]
        )
        if len(values) in (2, 4) and not stacked and is_alpha(page, values[-1]):
            if values.dtype == np.uint8:
                return None
            values = on_white(values)
        declared = declared_range(page)
        if page.photometric == PHOTOMETRIC.MINISWHITE and values.dtype.kind == "u":
            values = (declared or (0, np.iinfo(values.dtype).max))[1] - values
        if (blank := page.tags.valueof("GDAL_NODATA")) and values.dtype != np.uint8:
            values = values.astype(np.float32)
            values[values == np.float32(blank)] = np.nan
        values = upright(values, page.tags.valueof("Orientation", 1))
        return Raster(values if stacked else as_grey(values), declared, paged=stacked or is_stack(values.shape))
