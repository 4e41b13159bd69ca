"""A few numbers that say what kind of images a data set holds. Presets are picked by them."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

Trait = Literal[
    "channels",
    "signal",
    "values",
    "pixels",
    "images",
    "cuda",
    "latents",
    "guides",
    "adam",
    "plain",
    "texture",
    "several",
    "radius",
    "spread",
]
Traits = dict[Trait, float]
PHRASES: dict[Trait, str] = {
    "channels": "channels {:g}",
    "signal": "{:,} values on one scale",
    "values": "{:,} values",
    "pixels": "{:,} pixels",
    "images": "{:,} images",
    "cuda": "CUDA {:g}",
    "latents": "{:g} latents asked for",
    "guides": "{:g} guides",
    "adam": "Adam asked for {:g}",
    "plain": "{:.0%} plain",
    "texture": "{:.0%} textured",
    "several": "{:.0%} with several objects",
    "radius": "radius {:.2f}",
    "spread": "spread {:.2f}",
}
SAMPLE = 500
"""How many examples are enough to measure."""
PLAIN = 0.02
"""A smaller difference counts as none."""
LEAST_OBJECT = 0.1
"""A patch with less than this share of the ink of the largest is a speck, and not an object."""


def objects(ink: np.ndarray) -> tuple[int, float]:
    """[H, W] → how many objects there are, and the largest one's radius of gyration, in half-widths."""
    from scipy import ndimage  # Slow to import, and commands that only open a model never get here.

    patches, count = ndimage.label(ink > 0.2 * ink.max(), np.ones((3, 3)))
    if not count:
        return 0, 0.0
    masses = np.bincount(patches.ravel(), ink.ravel())[1:]
    down, across = np.nonzero(patches == masses.argmax() + 1)
    radius = 2 * np.sqrt(down.var() + across.var()) / ink.shape[1]
    return int((masses >= LEAST_OBJECT * masses.max()).sum()), float(radius)


def position_spread(ink: Tensor) -> float:
    """[N, H, W] → the standard deviation of the centres of mass, in half-widths."""
    mass = ink / ink.sum((1, 2), keepdim=True).clamp(min=1e-6)
    centres = [mass.sum(3 - axis) @ torch.linspace(-1, 1, mass.shape[axis]) for axis in (1, 2)]
    return float(torch.stack(centres).var(1).mean().sqrt())


def texture(ink: Tensor) -> float:
    """[N, H, W] → the share of the ink that lies well inside an object, and is not flat."""
    inside = -F.max_pool2d(-ink, 7, 1, 3) >= PLAIN
    uneven = F.max_pool2d(ink, 3, 1, 1) + F.max_pool2d(-ink, 3, 1, 1) >= PLAIN
    return float((inside & uneven).sum() / (ink >= PLAIN).sum().clamp(min=1))


def traits_of(examples: Tensor, signal: tuple[int, int] | None = None) -> Traits:
    """[N, *shape] in 0..1. Ink is whatever differs from an image's median; vectors have 0 channels."""
    if examples.dim() != 4:
        return {"channels": 0, "values": examples.shape[1], "signal": len(range(*signal or (0,)))}
    ink = (examples - examples.flatten(2).median(2).values[..., None, None]).abs().mean(1)
    counts, radii = np.array([objects(each) for each in ink.numpy()]).T
    return {
        "channels": examples.shape[1],
        "values": examples[0].numel(),
        "pixels": ink[0].numel(),
        "plain": float((ink < PLAIN).float().mean()),
        "texture": texture(ink[:100]),
        "several": float(np.mean(counts > 1)),
        "radius": float(np.median(radii)),
        "spread": position_spread(ink),
    }
