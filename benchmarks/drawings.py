"""Whether what a Neural Statistician draws from five examples of an unseen class is of that class, and is no copy.

python benchmarks/drawings.py RUN
"""

import sys
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gvae_backbones.centring import Centring, jittered
from gvae_cli import api
from gvae_cli.api.datasets import data_for
from gvae_cli.core.fitting import fit
from gvae_cli.data.batches import augmented, class_groups
from gvae_cli.data.config import Augment

GIVEN, WAYS, STEPS = 5, 20, 2000


def trained_apart(sets: Tensor) -> nn.Module:
    """A plain classifier of the classes of [classes, K, C, H, W]. It shares no weights or images with the model."""
    network = nn.Sequential()
    for pair in pairwise([sets.shape[2], 16, 64, 128]):
        network.extend([nn.Conv2d(*pair, 3, padding=1), nn.MaxPool2d(2), nn.BatchNorm2d(pair[1]), nn.ReLU()])
    network.extend([nn.AdaptiveMaxPool2d(3), nn.Flatten(), nn.Dropout(0.2), nn.Linear(128 * 9, len(sets))])
    network.to(memory_format=torch.channels_last)
    limits = Augment(shift=3, rotation=10, scale=0.2, shear=0.15, bend=1)

    def loss(_: int) -> Tensor:
        label = torch.randint(len(sets), (128,))
        x = sets[label, torch.randint(sets.shape[1], (128,))]
        return F.cross_entropy(network(augmented(x, limits)), label, label_smoothing=0.1)

    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    fit(network, torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, STEPS + 1), STEPS, loss)
    return network.eval().requires_grad_(False)


def recognised(classifier: nn.Module, sets: Tensor) -> float:
    """The chance that an image's own class wins among itself and 19 others drawn at random."""
    logits = torch.stack([classifier(each) for each in sets])
    beaten = (logits < logits.diagonal(dim1=0, dim2=2).T[..., None]).sum(2)
    drawn = torch.arange(WAYS - 1)
    return float(((beaten[..., None] - drawn).clamp(min=0) / (len(sets) - 1 - drawn)).prod(2).mean())


def nearness(sets: Tensor, given: Tensor) -> tuple[float, float]:
    """The median distance to the nearest example, once both are centred and scaled; and its share of the next one's."""
    centring = Centring(radius=0.56)
    both = ([centring.centred(x, centring.places(x)).flatten(1) for x in each] for each in (sets, given))
    nearest = torch.cdist(*map(torch.stack, both)).sort().values
    return float(nearest[..., 0].median()), float((nearest[..., 0] / nearest[..., 1]).median())


if __name__ == "__main__":
    torch.manual_seed(0)
    trained = api.load(sys.argv[1], "cpu").trained
    data = data_for(trained)
    groups = class_groups(data, trained.header.data, data.held_out, 3 * GIVEN)
    size = min(map(len, groups))
    real = torch.stack([data.examples(np.random.default_rng(0).permutation(group)[:size]) for group in groups])
    given, other, rest = real.split([GIVEN, GIVEN, size - 2 * GIVEN], dim=1)
    classifier = trained_apart(rest)
    rows = {
        "Drawn by the model": torch.stack([trained.sample(GIVEN, {}, x, seed) for seed, x in enumerate(given)]),
        "Real, by other people": other,
        "The examples, slightly warped": torch.stack([jittered(x, 0.5) for x in given]),
    }
    print(f"{len(groups)} classes. Recognised among {WAYS}; distance to the nearest example; its share of the next")
    for name, sets in rows.items():
        print(f"{name}: {recognised(classifier, sets):.1%}; " + "{:.2f}; {:.2f}".format(*nearness(sets, given)))
