"""CIFAR-10 (Krizhevsky, Nair and Hinton), from the binary edition, which needs no unpickling."""

import tarfile
from pathlib import PurePosixPath

import numpy as np

from gvae_cli.data.column import Column
from gvae_cli.data.config import DataConfig, Preprocess
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.download import Remote, fetch
from gvae_cli.data.files import data_home
from gvae_cli.data.readers.builtin import head_and_tail, reading, resized, wanted

FILES = [Remote("https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz", "md5:c32a1d4ab5d03f1284b67883e8d87530")]
BATCHES = [*(f"data_batch_{i}.bin" for i in range(1, 6)), "test_batch.bin"]
CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
RECORD = 1 + 3 * 32 * 32


def read(config: DataConfig, like: Preprocess | None) -> Dataset:
    unpacked = data_home() / "cifar10" / "cifar-10-batches-bin"
    path = unpacked if unpacked.is_dir() else fetch(unpacked.parent, FILES)[0]
    with reading(path, "the binary edition of CIFAR-10"):
        raw = {}
        if path.is_dir():
            raw = {name: (path / name).read_bytes() for name in BATCHES}
        else:
            with tarfile.open(path) as archive:
                for member in archive:
                    if (name := PurePosixPath(member.name).name) in BATCHES and (file := archive.extractfile(member)):
                        raw[name] = file.read(10_000 * RECORD)
        batches = [np.frombuffer(raw[name], np.uint8).reshape(-1, RECORD) for name in BATCHES]
        records = np.concatenate(batches)
        if records[:, 0].max() >= len(CLASSES):
            raise ValueError("it has labels above 9")
    preprocess = wanted((3, 32, 32), config, like)
    store = resized(records[:, 1:].reshape(-1, 3, 32, 32), preprocess)
    splits = head_and_tail(len(store) - len(batches[-1]), len(store))
    columns = {"class": Column(records[:, 0].astype(np.float64), CLASSES)}
    return Dataset("cifar10", store, preprocess, columns, ("class",), splits=splits)
