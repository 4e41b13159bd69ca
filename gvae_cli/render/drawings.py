"""What a model of sets draws from a few examples of each of some classes."""

import numpy as np
import torch

from gvae_cli.data.batches import class_groups
from gvae_cli.data.dataset import Dataset
from gvae_cli.model.trained import Trained
from gvae_cli.render.pictures import Panel

CLASSES, GIVEN, DRAWN = 8, 5, 7


def drawings(trained: Trained, data: Dataset) -> Panel | None:
    """From held-out examples, if any have a class."""
    if not (groups := class_groups(data, trained.header.data, data.held_out, 1)):
        return None
    groups = [groups[index] for index in np.random.default_rng(0).permutation(len(groups))[:CLASSES]]
    count = min(GIVEN, *map(len, groups))
    given = [data.examples(group[:count]) for group in groups]
    rows = [torch.cat([x, trained.sample(DRAWN, {}, x, seed)]) for seed, x in enumerate(given)]
    return Panel("Drawn from a few held-out examples", rows, ["given"] * count + ["drawn"] * DRAWN)
