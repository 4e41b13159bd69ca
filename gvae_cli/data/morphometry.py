"""A stroke's thickness and intensity, as Morpho-MNIST defines them (Castro et al., 2019)."""

import numpy as np
import torch
from torch import Tensor

ZOOM = 4


def intensity(images: Tensor) -> Tensor:
    """The median of the pixels in the upper half of each image's range, out of 255. [N, C, H, W] → [N]"""
    pixels = images.mean(1).flatten(1)
    middle = (pixels.amin(1, keepdim=True) + pixels.amax(1, keepdim=True)) / 2
    return 255 * pixels.where(pixels >= middle, torch.nan).nanquantile(0.5, dim=1)


def thickness(images: Tensor) -> Tensor:
    """Twice the mean distance from the ink's medial axis to its edge, in pixels. [N, C, H, W] → [N]"""
    from skimage.morphology import medial_axis  # Slow to import.
    from skimage.transform import pyramid_expand

    def measure(some: Tensor) -> np.ndarray:
        large = np.stack([pyramid_expand(image, ZOOM, order=3) for image in some.mean(1).numpy()])
        ink = large > (large.min((1, 2), keepdims=True) + large.max((1, 2), keepdims=True)) / 2
        # As one tall image, since each call takes as long to set up as ten images take.
        tall = np.pad(ink, ((0, 0), (1, 1), (1, 1))).reshape(-1, ink.shape[2] + 2)
        axis, distance = (each.reshape(len(ink), -1) for each in medial_axis(tall, return_distance=True, rng=0))
        return 2 * (distance * axis).sum(1) / axis.sum(1).clip(1) / ZOOM

    return torch.from_numpy(np.concatenate([measure(some) for some in images.split(200)])).float()
