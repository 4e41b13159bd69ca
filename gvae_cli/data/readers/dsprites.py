"""dSprites (Matthey, Higgins, Hassabis and Lerchner), whole or as any subset with the same keys."""

from pathlib import Path
from zipfile import ZipFile

import numpy as np
import torch
from torch import Tensor

from gvae_cli.data.config import DataConfig, Preprocess
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.download import Remote, fetch
from gvae_cli.data.files import data_home
from gvae_cli.data.pixels import conform
from gvae_cli.data.readers.builtin import reading, wanted
from gvae_cli.data.readers.shapes import GRID, SIDE, sprite_columns
from gvae_cli.data.stores import ArrayStore, Store, hashes_of

FILES = [
    Remote(
        "https://github.com/deepmind/dsprites-dataset/raw/master/dsprites_ndarray_co1sh3sc6or40x32y32_64x64.npz",
        "md5:7da33b31b13a06f4b04a70402ce90c2e",
    )
]


class BitStore:
    """Sprites at eight pixels a byte, which shrinks the full set from 3 GB to 380 MB."""

    def __init__(self, packed: Store, shape: tuple[int, ...]) -> None:
        self.packed, self.shape = packed, shape

    def __len__(self) -> int:
        return len(self.packed)

    def take(self, index: Tensor) -> Tensor:
        packed = self.packed.take(index)
        bits = packed[..., None] >> torch.arange(8, dtype=torch.uint8, device=packed.device) & 1
        return conform(bits.view(-1, 1, SIDE, SIDE) * 255, self.shape)

    def resident(self, device: torch.device, room: int) -> Store | None:
        packed = self.packed.resident(device, room)
        return None if packed is None else BitStore(packed, self.shape)


def packed_images(path: Path) -> np.ndarray:
    with ZipFile(path) as archive, archive.open("imgs.npy") as file:
        np.lib.format.read_magic(file)
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
        if shape[1:] != (SIDE, SIDE) or fortran or dtype.itemsize != 1 or shape[0] > 737_280:
            raise ValueError(f"its images are {shape} {dtype}")
        blocks = iter(lambda: file.read(SIDE * SIDE * 4096), b"")
        packed = [np.packbits(np.frombuffer(block, np.uint8), bitorder="little") for block in blocks]
        return np.concatenate(packed).reshape(shape[0], SIDE * SIDE // 8)


def read_file(path: Path, name: str, config: DataConfig, like: Preprocess | None) -> Dataset:
    with reading(path, "a dSprites file"):
        packed = packed_images(path)
        with np.load(path) as archive:  # Its `metadata` is a pickle, and is never touched.
            indices, values = (archive[key][:, -len(GRID) :].T for key in ("latents_classes", "latents_values"))
        if not indices.shape == values.shape == (len(GRID), len(packed)):
            raise ValueError("its factors do not match its images")
    preprocess = wanted((1, SIDE, SIDE), config, like)
    store = BitStore(ArrayStore(packed), preprocess.shape)
    columns = sprite_columns(values[0] - 1, *values[1:])
    factors, hashes = dict(zip(GRID, indices, strict=True)), hashes_of(store.packed, quantised=False)
    return Dataset(name, store, preprocess, columns, ("shape",), factors=factors, hashes=hashes)


def read(config: DataConfig, like: Preprocess | None) -> Dataset:
    folder = data_home() / "dsprites"
    present = sorted(folder.glob("*.npz"))
    return read_file(present[0] if len(present) == 1 else fetch(folder, FILES)[0], "dsprites", config, like)
