"""Tables of results as files."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from gvae_cli.core import Posterior
from gvae_cli.data.files import atomic
from gvae_cli.data.streams import spilled
from gvae_cli.text import inert_path, inert_text


def write_csv(path: Path, chunks: Iterable[pd.DataFrame]) -> None:
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        for number, chunk in enumerate(chunks):
            chunk.to_csv(file, index=False, header=not number)


def inert_frame(table: pd.DataFrame) -> pd.DataFrame:
    columns = [own.map(inert_text, "ignore") if pd.api.types.is_string_dtype(own) else own for _, own in table.items()]
    return pd.concat(columns, axis=1).rename(columns=inert_text)


def write_frames(path: Path, chunks: Iterable[pd.DataFrame]) -> None:
    """Of names and words that came from users' files."""
    write_csv(path, map(inert_frame, chunks))


def write_predictions(path: Path, table: pd.DataFrame) -> None:
    write_frames(path, [table.assign(id=table["id"].astype(str).map(inert_path))])


def write_latents(path: Path, ids: Sequence[str], chunks: Iterable[Posterior], columns: Sequence[str]) -> None:
    """Means as .csv, or means and log-variances as .npz."""
    names = map(inert_path, ids)

    def as_text(means: np.ndarray) -> pd.DataFrame:
        """Arrow finds a number's shortest digits several times as fast as pandas."""
        digits = pa.array(means.ravel(), from_pandas=True).cast(pa.string()).to_numpy(zero_copy_only=False)
        first = np.array(list(islice(names, len(means))), object)[:, None]
        return pd.DataFrame(np.hstack([first, digits.reshape(means.shape)]), columns=["id", *columns], dtype=object)

    if path.suffix.lower() == ".csv":
        return write_csv(path, (as_text(each.mean.numpy()) for each in chunks))
    both = spilled(np.stack([each.mean.numpy(), each.logvar.numpy()], axis=1) for each in chunks)
    with atomic(path) as temporary, temporary.open("wb") as file:
        np.savez(file, id=np.array(ids), mean=both[:, 0], logvar=both[:, 1], names=np.array(columns))
