"""Lake's 20 one-shot runs: each has 20 examples and 20 queries from a single alphabet."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gvae_cli.data.cache import decode_all
from gvae_cli.data.config import Preprocess
from gvae_cli.data.readers import omniglot
from gvae_cli.data.readers.archive import images_in, open_archive
from gvae_cli.data.readers.builtin import reading
from gvae_cli.data.stores import unit_range

ALPHABETS = {
    *("Angelic", "Atemayar_Qelisayer", "Atlantean", "Aurek-Besh", "Avesta", "Ge_ez", "Glagolitic", "Gurmukhi"),
    *(name.partition("/")[0] for name in omniglot.VINYALS_TEST),
}
"""The evaluation alphabets, from which the runs are drawn."""


@dataclass(frozen=True)
class Runs:
    images: Tensor
    episodes: np.ndarray
    """[runs, 20, 2] indices into `images`: each class's example, then its query."""


def read_runs(shape: tuple[int, ...]) -> Runs:
    (path,) = omniglot.locate(omniglot.RUNS)
    images = images_in(path)
    index = {"/".join(name.split("/")[-3:]): i for i, name in enumerate(images.names)}
    with reading(path, "Lake's one-shot runs"):
        if path.is_dir():
            keys = [file.read_bytes() for file in sorted(path.rglob("class_labels.txt"))]
        else:
            archive = open_archive(path)
            keys = [archive.read(name) for name in sorted(archive.namelist()) if name.endswith("/class_labels.txt")]
        pairs = np.array([[index[name] for name in key.decode().split()] for key in keys]).reshape(20, 20, 2)
    pixels, _ = decode_all(images, Preprocess(shape=shape, invert=True))
    return Runs(unit_range(torch.tensor(pixels)), pairs[..., ::-1].copy())
