"""Morpho-MNIST (Castro et al.), with the correlated thickness and intensity of Pawlowski et al."""

import numpy as np

from gvae_cli.core import UserError
from gvae_cli.data import morphometry
from gvae_cli.data.column import Column
from gvae_cli.data.config import DataConfig, Preprocess
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.files import data_home
from gvae_cli.data.readers.builtin import head_and_tail, reading, resized, wanted
from gvae_cli.data.readers.numpy_files import load_arrays

LABELS = ("thickness", "intensity", "digit")
SHAPE = (1, 28, 28)


def read(config: DataConfig, like: Preprocess | None) -> Dataset:
    folder, parts = data_home() / "morphomnist", []
    for path in (folder / "train.npz", folder / "test.npz"):
        if not path.is_file():
            raise UserError(
                f"Morpho-MNIST is not downloaded by gvae. Put train.npz and test.npz in {folder}, each with the "
                f"uint8 images x, N×28×28, and the arrays {', '.join(LABELS)}."
            )
        parts.append(found := load_arrays(path))
        with reading(path, "a Morpho-MNIST file"):
            if found["x"].dtype != np.uint8 or found["x"].shape[1:] != SHAPE[1:]:
                raise ValueError("x must be uint8, N×28×28")
            if any(found[name].shape != found["x"].shape[:1] for name in LABELS):
                raise ValueError("its labels do not match its images")
            if not np.isin(found["digit"], range(10)).all():
                raise ValueError("digit must run from 0 to 9")
    joined = {name: np.concatenate([part[name] for part in parts]) for name in ("x", *LABELS)}
    columns = {name: Column(joined[name].astype(float), tuple("0123456789") * (name == "digit")) for name in LABELS}
    preprocess = wanted(SHAPE, config, like)
    store = resized(joined["x"][:, None], preprocess)
    data = Dataset(
        "morphomnist", store, preprocess, columns, LABELS, splits=head_and_tail(len(parts[0]["x"]), len(store))
    )
    if preprocess.shape == SHAPE:  # The labels are in the original's pixels.
        data.measures.update(thickness=morphometry.thickness, intensity=morphometry.intensity)
    return data
