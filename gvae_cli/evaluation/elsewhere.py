"""Scores the latents of a model that was trained elsewhere."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gvae_cli.core import Results, UserError
from gvae_cli.data.cells import cells_of, interpret
from gvae_cli.data.joins import INDEX_NAME
from gvae_cli.data.readers.numpy_files import load_arrays
from gvae_cli.data.tables import Table, read_table
from gvae_cli.evaluation import disentanglement
from gvae_cli.evaluation.suite import wanted_metrics


def as_numbers(table: Table, name: str, kind: str | None) -> np.ndarray:
    """Words become their classes' indices."""
    cells = cells_of([table], name)
    column = interpret(cells, name, kind or ("continuous" if cells["number"].notna().all() else None))
    return pd.Series(column.values, cells.index.get_level_values(1)).reindex(table.cells.index).to_numpy()


def read_matrix(path: Path, keys: Sequence[str], kind: str | None) -> pd.DataFrame:
    """A row for each example, indexed by the file's `id` if it has one."""
    if path.suffix.lower() in (".npy", ".npz"):
        found = load_arrays(path)
        array = next(
            (found[key] for key in keys if key in found), next(iter(found.values())) if len(found) == 1 else None
        )
        if array is None or array.ndim != 2 or array.dtype.kind not in "biuf":
            raise UserError(f"{path} must hold one N×D array of numbers, or one called {' or '.join(keys)}.")
        matrix = pd.DataFrame(
            np.array(array, float), found.get("id"), [f"column {i + 1}" for i in range(array.shape[1])]
        )
        matrix = matrix.set_axis(matrix.index.astype(str).rename("id")) if "id" in found else matrix
    else:
        table = read_table(path)
        # Numbers may be names, as in pandas' 0,1,2, and a column with no name may be the index.
        if not table.has_header or all(pd.to_numeric(table.cells.columns, errors="coerce").notna()):
            raise UserError(f"{path} starts with numbers or other values. Give its columns names.")
        names = [name for name in table.cells if name != "id" and not INDEX_NAME.fullmatch(name)]
        matrix = pd.DataFrame({name: as_numbers(table, name, kind) for name in names}, table.cells.get("id"))
    if matrix.empty or not np.isfinite(matrix.to_numpy()).all():
        raise UserError(f"{path} has empty or infinite cells. Remove those rows from both files.")
    return matrix


def score_files(latents: Path, factors: Path | None, metrics: Sequence[str]) -> Results:
    """Rows are joined by `id` where both files have one, and otherwise in order."""
    if factors is None:
        raise UserError("--latents needs --factors.")
    wanted = wanted_metrics(metrics, list(disentanglement.METRICS))
    codes, truth = read_matrix(latents, ("mean", "latents"), "continuous"), read_matrix(factors, ("factors",), None)
    grid = disentanglement.is_full_grid(np.stack([disentanglement.levels(each) for each in truth.to_numpy().T], axis=1))
    if codes.index.name == truth.index.name == "id":
        if not truth.index.is_unique or len(codes.index.difference(truth.index)):
            raise UserError(f"Each id in {latents} must occur exactly once in {factors}.")
        truth = truth.loc[codes.index]
    elif len(codes) != len(truth):
        raise UserError(
            f"{latents} has {len(codes):,} rows and {factors} has {len(truth):,}. Give both an 'id' column."
        )
    order = np.random.default_rng(0).permutation(len(codes))[: disentanglement.TRAIN + disentanglement.TEST]
    result = disentanglement.score(
        codes.to_numpy()[order], {name: each.to_numpy()[order] for name, each in truth.items()}, wanted, grid
    )
    return {"skipped": result.pop("skipped"), "disentanglement": result}
