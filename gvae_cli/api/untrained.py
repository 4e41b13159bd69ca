"""Few-shot data for which there is no model yet, and when a pretrained encoder should stand in for one."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from gvae_cli.config.preset import pick_preset
from gvae_cli.config.registry import find
from gvae_cli.config.settings import validated
from gvae_cli.core import Settings
from gvae_cli.core.errors import choose
from gvae_cli.data.batches import by_class
from gvae_cli.data.cache import SHRUNK_TO, decode_all
from gvae_cli.data.config import DataConfig
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.rasters import is_stack
from gvae_cli.data.readers.archive import images_in
from gvae_cli.data.splits import FEWEST_CLASSES
from gvae_cli.data.stores import ArrayStore, first_twins
from gvae_cli.data.traits import SAMPLE, traits_of
from gvae_cli.evaluation.encoders import SIDE
from gvae_cli.evaluation.tasks import seen_in

log = logging.getLogger(__name__)

BACKBONE = "neural-statistician"
ENCODED, LEAST_ENCODED = 2000, 40
"""A pretrained encoder is scored on about this many images, and on this many of each class at least."""
READING = ("data.array", "data.channels", "data.class_folders", "data.companions", "data.values")


def reading(options: Mapping[str, object] | None) -> Settings:
    """The settings that say how a user's files are read."""
    return {choose("setting", key, READING).removeprefix("data."): value for key, value in (options or {}).items()}


def untrained_config(settings: Settings) -> DataConfig:
    return validated(DataConfig, find("backbone", BACKBONE).data_defaults | settings, "data")


def all_new(data: Dataset, shots: Sequence[int]) -> Dataset:
    """With no training, each of a user's classes is new. An image counts once, or it could be its own example."""
    if (column := data.class_column) is None:
        return data
    rows = np.random.default_rng(0).permutation(np.unique(first_twins(data.hashes)))
    each = max(ENCODED // len(column.classes), LEAST_ENCODED + max(shots, default=0))
    if len(kept := np.sort(np.concatenate([group[:each] for group in by_class(column.values, rows)]))) < len(rows):
        log.info("Scoring %s of the %s images.", f"{len(kept):,}", f"{len(rows):,}")
    return replace(data, splits=data.splits | {"unseen": kept}, held_out="unseen")


def at_encoder_size(data: Dataset, source: Path, rows: np.ndarray) -> Iterator[Tensor]:
    """Those images, read from their files again if they were shrunk."""
    channels, *sides = data.preprocess.shape
    if not data.from_folders or max(sides) != SHRUNK_TO:
        return data.chunks(rows)
    shape = (channels, *(round(side * SIDE / SHRUNK_TO) for side in sides))
    # An origin of their own gives them a cache of their own, which leaves the whole folder's in place.
    files = replace(images_in(source), names=data.ids_of(rows), origin=source / "encoded")
    pixels, preprocess = decode_all(files, data.preprocess.model_copy(update={"shape": shape}))
    return Dataset(data.name, ArrayStore(pixels), preprocess, hashes=data.hashes[rows]).chunks(np.arange(len(rows)))


def suits_encoder(data: Dataset) -> bool:
    return data.class_column is not None and len(shape := data.preprocess.shape) == 3 and not is_stack(shape)


def has_few_classes(data: Dataset) -> bool:
    """Too few to train on some and score others."""
    trained_on, scored = data.classes_in("train"), data.classes_in(data.held_out)
    return len({*trained_on, *scored}) < FEWEST_CLASSES and bool(seen_in(trained_on, scored))


def is_photo(data: Dataset) -> bool:
    return pick_preset(None, traits_of(data.training_sample(SAMPLE)))[0] == "photo"
