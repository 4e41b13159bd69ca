"""Decodes many image files once, in parallel, to a memory-mapped cache."""

import hashlib
import logging
import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gvae_cli.core import Config
from gvae_cli.data.config import DataConfig, Preprocess
from gvae_cli.data.files import cache_home, is_sound, sealed
from gvae_cli.data.pixels import prepare, require_framed, require_images
from gvae_cli.data.progress import progress_bar
from gvae_cli.data.ranges import Tones, measured, range_for, ranges_for, tones_of
from gvae_cli.data.rasters import Range, Raster, is_stack

log = logging.getLogger(__name__)

ALIKE, SAMPLED = 1.2, 64
LARGEST_KEPT, SHRUNK_TO = 96, 64
"""Unless a size is asked for, images whose longer side passes the first are shrunk to the second."""


@dataclass(frozen=True)
class ImageFiles:
    """Image files to decode."""

    origin: Path
    names: Sequence[str]
    read: Callable[[str], Raster]
    stamps: Sequence[Path]
    """The files whose change makes the cache stale."""


class Decoding(Config):
    preprocess: Preprocess
    ranges: dict[str, Range]
    """By the type of a file's values. A stack has none, and goes by the ranges of its channels."""

    def between(self, tones: Tones) -> Range:
        if tones.channels or is_stack(self.preprocess.shape):
            return range_for([tones], self.preprocess, check=False)
        return self.ranges.get(tones.type, (0, 255))


@dataclass(frozen=True)
class Seen:
    """What some images were like, as far as preprocessing goes."""

    tones: list[Tones]
    colour: bool


def default_size(height: int, width: int) -> tuple[int, int]:
    ratio = 1 if max(height, width) <= LARGEST_KEPT else SHRUNK_TO / max(height, width)
    return max(4, round(height * ratio)), max(4, round(width * ratio))


def decode_all(images: ImageFiles, like: Preprocess | DataConfig) -> tuple[np.ndarray, Preprocess]:
    """uint8 [N, *shape] and its preprocessing: a model's, or else what suits the images under the settings.

    A sample says how to decode them. If the rest prove it wrong, with colour or brighter values, they are read again.
    """
    if isinstance(like, Preprocess):
        require_images(like)
    stats = (path.stat() for path in images.stamps)
    state = short_hash("\0".join([*images.names, *(f"{s.st_size},{s.st_mtime_ns},{s.st_ctime_ns}" for s in stats)]))
    folder = cache_home() / "images" / short_hash(str(images.origin.resolve()))

    def entry(key: object, suffix: str) -> Path:
        return folder / f"{state}-{short_hash(repr(key))}{suffix}"

    def pixels(decoding: Decoding) -> Path:
        preprocess = decoding.preprocess
        ranges = sorted(decoding.ranges.items()) or (preprocess.low, preprocess.high)
        return entry((preprocess.shape, preprocess.crop, preprocess.invert, preprocess.level, ranges), ".npy")

    note = entry(like if isinstance(like, Preprocess) else (like.image_size, like.crop, like.values), ".json")
    known = Decoding.model_validate_json(note.read_bytes()) if is_sound(note) else None
    if known is None or not is_sound(pixels(known)):
        start, sample = first_look(images, like)
        tried, known = None, suited(sample, start, like, check=False)
        while tried is None or pixels(tried) != pixels(known):
            log.info("Decoding %s images", f"{len(images.names):,}")
            with sealed(pixels(tried := known)) as temporary:
                known = suited(write(images, tried, temporary), start, like, check=True)
            if pixels(tried) != pixels(known):
                pixels(tried).unlink(missing_ok=True)
        for each in {note, entry(known.preprocess, ".json")}:  # The second is what later commands will ask for.
            with sealed(each) as temporary:
                temporary.write_text(known.model_dump_json())
        for stale in set(folder.glob("[!.]*")) - set(folder.glob(f"{state}-*")):
            stale.unlink(missing_ok=True)
    return np.load(pixels(known), mmap_mode="r"), known.preprocess


def short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:20]


def first_look(images: ImageFiles, like: Preprocess | DataConfig) -> tuple[Preprocess, Seen]:
    """The size and the crop, and what a sample is like."""
    tones, shapes = [], list[tuple[int, ...]]()
    for name in images.names[:: math.ceil(len(images.names) / SAMPLED)]:
        raster = images.read(name)
        tones.append(tones_of(raster.values, name, raster.declared))
        shapes.append(raster.values.shape)
    seen = Seen(tones, any(shape[0] == 3 for shape in shapes))
    sides, commonest = [max(shape[1:]) for shape in shapes], Counter(shape[1:] for shape in shapes).most_common(1)
    if isinstance(like, Preprocess):
        require_framed(sorted(sides)[len(sides) // 2], like, f"A typical image in {images.origin.name}")
        return like, seen
    frame = max(sides) if like.crop and max(sides) <= ALIKE * min(sides) else None
    size = like.image_size or default_size(*like.crop or commonest[0][0])
    return Preprocess(shape=(1, *size), crop=like.crop or False, frame=frame), seen


def suited(seen: Seen, preprocess: Preprocess, like: Preprocess | DataConfig, check: bool) -> Decoding:
    if isinstance(like, DataConfig):
        shape = (len(seen.tones[0].channels) or (3 if seen.colour else 1), *preprocess.shape[1:])
        preprocess = preprocess.model_copy(update={"shape": shape} | measured(seen.tones, like.values, check))
    ranges = ranges_for(seen.tones, preprocess, check)
    return Decoding(preprocess=preprocess, ranges={} if is_stack(preprocess.shape) else ranges)


def write(images: ImageFiles, decoding: Decoding, path: Path, chunk: int = 64) -> Seen:
    """Stream the images to an .npy file, holding only a few chunks in memory."""
    preprocess = decoding.preprocess

    def decode(name: str) -> tuple[bytes, Tones, bool]:
        raster = images.read(name)
        found = tones_of(raster.values, name, raster.declared)
        x = prepare(raster.values, decoding.between(found), preprocess, name)
        return x.numpy().tobytes(), found, len(raster.values) == 3

    def decode_chunk(start: int) -> list[tuple[bytes, Tones, bool]]:
        return [decode(name) for name in images.names[start : start + chunk]]

    count, tones, colour = len(images.names), list[Tones](), False
    header = {"descr": "|u1", "fortran_order": False, "shape": (count, *preprocess.shape)}
    workers = min(os.cpu_count() or 1, 8)
    with (
        path.open("wb") as file,
        ThreadPoolExecutor(workers) as pool,
        progress_bar(count, "image") as bar,
    ):
        np.lib.format.write_array_header_1_0(file, header)
        for window in range(0, count, stride := 4 * workers * chunk):
            for block in pool.map(decode_chunk, range(window, min(window + stride, count), chunk)):
                blocks, found, coloured = zip(*block, strict=True)
                file.writelines(blocks)
                tones += found
                colour |= any(coloured)
                bar.update(len(block))
    return Seen(tones, colour)
