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
from tqdm import tqdm

from gvae_cli.data.config import Preprocess
from gvae_cli.data.files import atomic, cache_home
from gvae_cli.data.pixels import prepare

log = logging.getLogger(__name__)

ALIKE = 1.2
LARGEST_KEPT, SHRUNK_TO = 96, 64
"""Unless a size is asked for, images whose longer side passes the first are shrunk to the second."""


@dataclass(frozen=True)
class ImageFiles:
    """Image files to decode."""

    origin: Path
    names: Sequence[str]
    read: Callable[[str], np.ndarray]
    stamps: Sequence[Path]
    """The files whose change makes the cache stale."""


@dataclass(frozen=True)
class Seen:
    """What some images have in common, as far as preprocessing goes."""

    colour: bool = False
    shallow: bool = False
    low: float = math.inf
    high: float = -math.inf

    def plus(self, array: np.ndarray) -> "Seen":
        if array.dtype == np.uint8:
            return self | Seen(len(array) == 3, shallow=True)
        return self | Seen(low=float(array.min()), high=float(array.max()))

    def __or__(self, other: "Seen") -> "Seen":
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Seen(self.colour or other.colour, self.shallow or other.shallow, low, high)

    def preprocess(
        self, size: tuple[int, int], crop: tuple[int, int] | None = None, frame: int | None = None
    ) -> Preprocess:
        """Scanners save 10 to 14 bits in 16-bit files, so a set of deep images gets the bits that it uses."""
        low, high = 0.0, 65535.0
        if self.low < 0 or self.high > high:
            low, high = self.low, max(self.high, self.low + 1)
        elif 0 < self.high <= 1 or (self.high > 0 and not self.shallow):
            high = 2.0 ** math.ceil(math.log2(max(self.high, 1) + 1)) - 1
        return Preprocess(
            shape=(3 if self.colour else 1, *size), crop=crop or False, frame=frame, low=(low,), high=(high,)
        )


def default_size(height: int, width: int) -> tuple[int, int]:
    ratio = 1 if max(height, width) <= LARGEST_KEPT else SHRUNK_TO / max(height, width)
    return max(4, round(height * ratio)), max(4, round(width * ratio))


def decode_all(
    images: ImageFiles, size: tuple[int, int] | None, like: Preprocess | None, crop: tuple[int, int] | None = None
) -> tuple[np.ndarray, Preprocess]:
    """uint8 [N, *shape] and its preprocessing: `like` if given, or else what suits the images at `size`."""
    stats = (path.stat() for path in images.stamps)
    state = short_hash("\0".join([*images.names, *(f"{s.st_size},{s.st_mtime_ns},{s.st_ctime_ns}" for s in stats)]))
    folder = cache_home() / "images" / short_hash(str(images.origin.resolve()))
    suited = folder / f"{state}-{short_hash(f'{size} {crop}')}.json"

    def pixels(preprocess: Preprocess) -> Path:
        return folder / f"{state}-{short_hash(preprocess.model_dump_json())}.npy"

    known = like or (Preprocess.model_validate_json(suited.read_text()) if suited.is_file() else None)
    preprocess = known or guess(images, size, crop)
    while known is None or not pixels(known).is_file():
        log.info("Decoding %s images", f"{len(images.names):,}")
        with atomic(pixels(preprocess)) as temporary:
            seen = write(images, preprocess, temporary)
        known = known or seen.preprocess((preprocess.shape[1], preprocess.shape[2]), crop, preprocess.frame)
        if known != preprocess:  # The sample missed a colour image, or a brighter one.
            pixels(preprocess).unlink(missing_ok=True)
            preprocess = known
        if like is None:
            with atomic(suited) as temporary:
                temporary.write_text(known.model_dump_json())
        for stale in set(folder.glob("[!.]*")) - set(folder.glob(f"{state}-*")):
            stale.unlink(missing_ok=True)
    return np.load(pixels(known), mmap_mode="r"), known


def short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:20]


def guess(images: ImageFiles, size: tuple[int, int] | None, crop: tuple[int, int] | None) -> Preprocess:
    seen, sizes = Seen(), Counter[tuple[int, ...]]()
    for name in images.names[:: math.ceil(len(images.names) / 64)]:
        array = images.read(name)
        seen = seen.plus(array)
        sizes[array.shape[1:]] += 1
    sides = [max(each) for each in sizes]
    frame = max(sides) if crop and max(sides) <= ALIKE * min(sides) else None
    return seen.preprocess(size or default_size(*crop or sizes.most_common(1)[0][0]), crop, frame)


def write(images: ImageFiles, preprocess: Preprocess, path: Path, chunk: int = 64) -> Seen:
    """Stream the images to an .npy file, holding only a few chunks in memory."""

    def decode(start: int) -> tuple[np.ndarray, Seen]:
        seen, decoded = Seen(), []
        for name in images.names[start : start + chunk]:
            array = images.read(name)
            seen = seen.plus(array)
            decoded.append(prepare(array, preprocess, name).numpy())
        return np.stack(decoded), seen

    count, everything = len(images.names), Seen()
    header = {"descr": "|u1", "fortran_order": False, "shape": (count, *preprocess.shape)}
    workers = min(os.cpu_count() or 1, 8)
    with (
        path.open("wb") as file,
        ThreadPoolExecutor(workers) as pool,
        tqdm(total=count, unit="image", leave=False, disable=None) as bar,
    ):
        np.lib.format.write_array_header_1_0(file, header)
        for window in range(0, count, stride := 4 * workers * chunk):
            for block, seen in pool.map(decode, range(window, min(window + stride, count), chunk)):
                file.write(block.tobytes())
                everything |= seen
                bar.update(len(block))
    return everything
