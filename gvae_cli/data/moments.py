"""Properties of a digit that can be measured on any image, real or generated."""

import torch
from torch import Tensor


def slant(images: Tensor) -> Tensor:
    """atan(−μ₁₁ / μ₀₂) of the central moments, in degrees; positive leans right. [N, C, H, W] → [N]"""
    mass = images.mean(1) / images.mean(1).sum((1, 2), keepdim=True).clamp(min=1e-6)
    down, across = torch.arange(mass.shape[1])[:, None], torch.arange(mass.shape[2])
    dy, dx = (axis - (mass * axis).sum((1, 2), keepdim=True) for axis in (down, across))
    return torch.atan2(-(mass * dx * dy).sum((1, 2)), (mass * dy * dy).sum((1, 2))).rad2deg()


def ink(images: Tensor) -> Tensor:
    """The mean pixel. [N, C, H, W] → [N]"""
    return images.mean((1, 2, 3))
