"""FID and KID of folders, of samples, and of interpolations between two classes (Table 4)."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch_fidelity import KEY_METRIC_FID, KEY_METRIC_KID_MEAN, KEY_METRIC_KID_STD
from torch_fidelity.metric_fid import fid_features_to_statistics, fid_statistics_to_metric
from torch_fidelity.metric_kid import kid_features_to_metric

from gvae_cli.core import Results
from gvae_cli.core.errors import UserError, choose
from gvae_cli.data.config import Preprocess
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.pixels import prepare
from gvae_cli.data.ranges import BYTES, Tones, measured, ranges_for, require_channels, tones_of
from gvae_cli.data.rasters import is_stack, read_image
from gvae_cli.data.readers.folder import find_images
from gvae_cli.evaluation.features import Features, ImageStream
from gvae_cli.model.trained import Trained

ENOUGH = 10_000
"""Below this many images a side, FID is noticeably biased."""


def compare(network: Features, real: Tensor, other: Tensor) -> Results:
    """Both are [N, features]."""
    if (fewest := min(len(real), len(other))) < 2:
        raise UserError("FID and KID need at least two images on each side.")
    fid = fid_statistics_to_metric(fid_features_to_statistics(real), fid_features_to_statistics(other), verbose=False)
    # Subsets of everything would all be alike, and their spread would claim a certainty that isn't there.
    subset = min(1000, max(2, fewest // 2))
    kid = kid_features_to_metric(real, other, kid_subset_size=subset, verbose=False)
    result = {
        "fid": fid[KEY_METRIC_FID],
        "kid": kid[KEY_METRIC_KID_MEAN],
        "kid_std": kid[KEY_METRIC_KID_STD],
        "kid_subset_size": subset,
        "network": network.name,
        "features": real.shape[1],
        "images": [len(real), len(other)],
    }
    if fewest < ENOUGH:
        result["note"] = (
            f"With {fewest:,} images FID is biased upwards: compare it only at equal counts, or use KID, which is not."
        )
    return result


def in_folders(*folders: Path) -> list[ImageStream]:
    """Deep images are scaled by one range, measured over all the folders."""
    files = [[folder / name for name in find_images(folder)] for folder in folders]

    def tones_in(path: Path) -> Tones:
        raster = read_image(path)
        return tones_of(raster.values, str(path), raster.declared)

    tones = list(map(tones_in, chain(*files)))
    require_channels(tones, 0)
    deep = [each for each in tones if each.type != BYTES]
    preprocess = Preprocess(shape=()).model_copy(update=measured(deep) if deep else {})
    ranges = ranges_for(tones, preprocess)

    def images(paths: list[Path]) -> Iterator[Tensor]:
        for values in (read_image(path).values for path in paths):
            own_size = preprocess.model_copy(update={"shape": (3, *values.shape[1:])})
            yield prepare(values, ranges.get(values.dtype.name, (0, 255)), own_size)

    return [partial(images, paths) for paths in files]


def as_images(x: Tensor) -> ImageStream:
    """[N, C, H, W] in 0..1, rounded as a saved file would be."""
    rounded = (255 * x).round().to(torch.uint8).expand(-1, 3, -1, -1)
    return lambda: iter(rounded)


def pair_rows(data: Dataset, rows: np.ndarray, pair: Sequence[str], count: int) -> list[np.ndarray]:
    """Equally many of the held-out `rows` in each of two classes, up to `count` in all."""
    if len(set(pair)) != 2 or len(pair) != 2:
        raise UserError("--pair takes two classes, as in --pair automobile,horse.")
    columns = [column for column in data.columns.values() if column.classes]
    if not columns:
        raise UserError(f"'{data.name}' has no classes to pair. Leave out --pair.")
    column = next((each for each in columns if set(pair) <= set(each.classes)), columns[0])
    rows = np.random.default_rng(0).permutation(rows)
    sides = [rows[column.values[rows] == column.classes.index(choose("class", name, column.classes))] for name in pair]
    if not (each := min(count // 2, *map(len, sides))):
        raise UserError(f"'{data.name}' has no held-out images of one of {' and '.join(pair)}.")
    return [side[:each] for side in sides]


def between(sides: list[Tensor], seed: int) -> Tensor:
    """Two classes' latents, [N, D] each → [2N, D], each at a uniformly random point between one of each class."""
    random = np.random.default_rng(seed)
    starts, ends = (z[torch.from_numpy(random.permutation(2 * len(z)) % len(z))] for z in sides)
    return starts.lerp(ends, torch.from_numpy(random.random((len(starts), 1), np.float32)))


def model_sides(
    trained: Trained, data: Dataset, pair: list[str], count: int, seed: int
) -> tuple[ImageStream, ImageStream]:
    """Real held-out images, and as many interpolations or, with no pair, samples."""
    if not trained.header.data.is_image:
        raise UserError("FID compares images, and this model makes vectors.")
    if is_stack(shape := trained.header.data.shape):
        raise UserError(f"FID compares grey or colour images, and this model's have {shape[0]} channels.")
    if pair:
        sides = pair_rows(data, data.splits["unseen"], pair, count)
        means = [trained.encode(data.chunks(side)).mean for side in sides]
        rows, made = np.concatenate(sides), trained.decode(between(means, seed))
    else:
        rows = data.pick("unseen", count)
        made = trained.sample(len(rows), {}, None, seed)
    return as_images(data.examples(rows)), as_images(made)
