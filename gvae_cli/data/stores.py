"""Where examples are held, and how one is known by its contents."""

import hashlib
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from gvae_cli.data.streams import spans


class Store(Protocol):
    """Examples by index, as uint8 or as floats in 0..1."""

    def __len__(self) -> int: ...

    def take(self, index: Tensor) -> Tensor: ...

    def resident(self, device: torch.device, room: int) -> "Store | None":
        """The same examples held on `device`, if they fit in `room` bytes."""


class ArrayStore:
    """Examples in an array, which may be memory-mapped."""

    def __init__(self, array: np.ndarray | Tensor) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def take(self, index: Tensor) -> Tensor:
        if isinstance(self.array, Tensor):
            return self.array[index]
        return torch.from_numpy(self.array[index.numpy()])

    def resident(self, device: torch.device, room: int) -> Store | None:
        if self.array.nbytes > room:
            return None
        return ArrayStore(torch.asarray(self.array, device=device, copy=True))


def unit_range(x: Tensor) -> Tensor:
    return x.float() / 255 if x.dtype == torch.uint8 else x.float()


def hashes_of(store: Store, quantised: bool) -> np.ndarray:
    """int64 [N]: each example as the model sees it. Images count in 8 bits, so that files and arrays agree."""
    found = bytearray()
    for span in spans(len(store), store.take(torch.zeros(1, dtype=torch.long)).numel()):
        x = store.take(torch.arange(span.start, span.stop))
        x = (255 * x).round().to(torch.uint8) if quantised and x.is_floating_point() else x
        for example in x.contiguous().numpy():
            found += hashlib.sha256(example).digest()[:8]
    return np.frombuffer(found, "<i8")


def first_twins(hashes: np.ndarray) -> np.ndarray:
    """For each, the index of the first with the same hash."""
    _, first, which = np.unique(hashes, return_index=True, return_inverse=True)
    return first[which]
