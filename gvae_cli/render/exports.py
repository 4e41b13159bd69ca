"""Tables of results as files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gvae_cli.core import Posterior
from gvae_cli.data.files import atomic
from gvae_cli.text import inert_path, inert_text


def write_csv(path: Path, table: pd.DataFrame) -> None:
    with atomic(path) as temporary:
        table.to_csv(temporary, index=False, errors="surrogateescape")


def write_frame(path: Path, table: pd.DataFrame) -> None:
    """Of names and words that came from users' files."""
    columns = [own.map(inert_text, "ignore") if pd.api.types.is_string_dtype(own) else own for _, own in table.items()]
    write_csv(path, pd.concat(columns, axis=1).rename(columns=inert_text))


def write_predictions(path: Path, table: pd.DataFrame) -> None:
    write_frame(path, table.assign(id=table["id"].astype(str).map(inert_path)))


def write_latents(path: Path, ids: Sequence[str], posterior: Posterior, columns: Sequence[str]) -> None:
    """Means as .csv, or means and log-variances as .npz."""
    if path.suffix.lower() == ".csv":
        table = pd.DataFrame(posterior.mean.numpy(), columns=columns)
        table.insert(0, "id", [inert_path(name) for name in ids])
        write_csv(path, table)
        return
    with atomic(path) as temporary, temporary.open("wb") as file:
        np.savez(
            file,
            id=np.array(ids),
            mean=posterior.mean.numpy(),
            logvar=posterior.logvar.numpy(),
            names=np.array(columns),
        )
