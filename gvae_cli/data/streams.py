"""Arrays that are made a chunk at a time, and never held whole."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from gvae_cli.data.files import atomic, cache_home

MOST_VALUES = 2**21
MOST_HELD = 2**24
"""In bytes."""


def spans(count: int, size: int, most: int = MOST_VALUES) -> Iterator[slice]:
    """Cuts `count` examples of `size` values into chunks of about `most` values."""
    step = max(1, most // size)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def write_chunks(file: IO[bytes], chunks: Iterable[np.ndarray]) -> None:
    file.writelines(np.ascontiguousarray(chunk).data for chunk in chunks)


def write_npy(path: Path, chunks: Iterable[np.ndarray], count: int | None) -> None:
    """Of `count` rows in all; with None, the one chunk is the whole array."""
    first = next(rest := iter(chunks))
    shape = first.shape if count is None else (count, *first.shape[1:])
    header = {"descr": np.lib.format.dtype_to_descr(first.dtype), "fortran_order": False, "shape": shape}
    with atomic(path) as temporary, temporary.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        write_chunks(file, chain([first], rest))


def spilled(chunks: Iterable[np.ndarray]) -> np.ndarray:
    """The chunks as one array. A large one is mapped from a file that goes when it does; /tmp may be in memory."""
    held, size, rest = list[np.ndarray](), 0, iter(chunks)
    for chunk in rest:
        held.append(chunk)
        if (size := size + chunk.nbytes) > MOST_HELD:
            break
    else:
        return np.ascontiguousarray(np.concatenate(held))
    cache_home().mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=cache_home()) as file:
        write_chunks(file, chain(held, rest))
        file.flush()
        return np.asarray(np.memmap(file, chunk.dtype, "r")).reshape(-1, *chunk.shape[1:])
