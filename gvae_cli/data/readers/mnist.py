"""MNIST (LeCun, Cortes and Burges), from its idx files."""

import gzip
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gvae_cli.core import UserError
from gvae_cli.data import moments
from gvae_cli.data.column import Column
from gvae_cli.data.config import DataConfig, Preprocess
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.download import Remote, fetch
from gvae_cli.data.files import data_home
from gvae_cli.data.readers.builtin import head_and_tail, reading, resized, wanted

HOST = "https://ossci-datasets.s3.amazonaws.com/mnist"
FILES = [
    Remote(f"{HOST}/train-images-idx3-ubyte.gz", "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873"),
    Remote(f"{HOST}/train-labels-idx1-ubyte.gz", "md5:d53e105ee54ea40749a09fcbcd1e9432"),
    Remote(f"{HOST}/t10k-images-idx3-ubyte.gz", "md5:9fb629c4189551a2d022fa330f9573f3"),
    Remote(f"{HOST}/t10k-labels-idx1-ubyte.gz", "md5:ec29112dd5afa0611ce80d1b7f02629c"),
]


def read_idx(path: Path, axes: int) -> np.ndarray:
    with reading(path, "an MNIST file"):
        raw = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        magic, *shape = np.frombuffer(raw, ">i4", axes + 1)
        if magic != 2048 + axes:
            raise ValueError("its header is wrong")
        return np.frombuffer(raw, np.uint8, offset=4 * (axes + 1)).reshape(shape)


def read(config: DataConfig, like: Preprocess | None) -> Dataset:
    folder = data_home() / "mnist"
    unpacked = [folder / remote.name.removesuffix(".gz") for remote in FILES]
    paths = unpacked if all(path.is_file() for path in unpacked) else fetch(folder, FILES)
    images, labels = [read_idx(path, 3) for path in paths[::2]], [read_idx(path, 1) for path in paths[1::2]]
    if [len(part) for part in images] != [len(part) for part in labels]:
        raise UserError(f"The files in {folder} disagree on the number of images. Replace them.")
    preprocess = wanted((1, 28, 28), config, like)
    store = resized(np.concatenate(images)[:, None], preprocess)
    digit = Column(np.concatenate(labels).astype(np.float64), tuple("0123456789"))
    splits = head_and_tail(len(images[0]), len(store))
    data = Dataset("mnist", store, preprocess, {"digit": digit}, ("digit",), splits=splits)
    for name, measure in {"slant": moments.slant, "ink": moments.ink}.items():
        add_median_split(data, name, measure)
    return data


def add_median_split(data: Dataset, name: str, measure: Callable[[Tensor], Tensor]) -> None:
    """A binary attribute: whether a measurement is above its median on the training images."""
    values = torch.cat([measure(chunk) for chunk in data.chunks(np.arange(len(data.store)))])
    median = values[data.splits["train"]].median()
    data.columns[name] = Column((values > median).double().numpy(), ("false", "true"))
    data.measures[name] = lambda images: (measure(images) > median).float()
