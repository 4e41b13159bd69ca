"""Tables of results as files."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gvae_cli.core import Posterior
from gvae_cli.data.files import atomic

FORMULA = re.compile(r"\s*[=@+-]|[\t\r]")


def inert_path(name: str) -> str:
    """The same relative path, in a form that no spreadsheet takes for a formula."""
    return f"./{name}" if FORMULA.match(name) else name


def inert_text(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) and not re.fullmatch(r"[+-][\d.]+", text) else text


def write_csv(path: Path, table: pd.DataFrame) -> None:
    with atomic(path) as temporary:
        table.to_csv(temporary, index=False, errors="surrogateescape")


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
