"""What the readers of named data sets share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tarfile import TarError
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
import torch

from gvae_cli.core import UserError
from gvae_cli.data.config import DataConfig, Preprocess
from gvae_cli.data.pixels import conform
from gvae_cli.data.stores import ArrayStore


def wanted(native: tuple[int, ...], config: DataConfig, like: Preprocess | None) -> Preprocess:
    if like is not None and len(like.shape) != 3:
        raise UserError(f"This model takes vectors of features, but '{config.source}' holds images.")
    return like or Preprocess(shape=(native[0], *(config.image_size or native[1:])))


def characters(config: DataConfig, like: Preprocess | None) -> Preprocess:
    """Written characters: ink is 1, and users' own drawings are taken to be dark on light."""
    return wanted((1, 28, 28), config, like).model_copy(update={} if like else {"invert": True, "level": True})


def resized(images: np.ndarray, preprocess: Preprocess) -> ArrayStore:
    """[N, C, H, W] → a store at the wanted shape."""
    if images.shape[1:] == preprocess.shape:
        return ArrayStore(images)
    out = np.empty((len(images), *preprocess.shape), images.dtype)
    for start in range(0, len(images), 1024):
        out[start : start + 1024] = conform(torch.tensor(images[start : start + 1024]), preprocess.shape)
    return ArrayStore(out)


def head_and_tail(train: int, total: int) -> dict[str, np.ndarray]:
    return {"train": np.arange(train), "test": np.arange(train, total)}


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Name the file when its contents turn out to be wrong."""
    try:
        yield
    except NotImplementedError as error:
        raise UserError(f"{path} is compressed in a way that Python cannot read. Unpack it first.") from error
    except (OSError, EOFError, ValueError, KeyError, TarError, BadZipFile, ZlibError) as error:
        raise UserError(f"{path} is damaged, or is not {what} ({error}). Replace it.") from error
