"""Small operations on batches of images, [N, C, H, W]."""

import torch
from torch import Tensor
from torch.nn import functional as F

SIDE = 64
"""Radii in this package are in pixels of an image of this size, and scale with the model's."""
REACH = 3
"""In standard deviations. A blur goes no further, so what lies beyond a change stays exactly as it is."""


def blurred(x: Tensor, radius: float) -> Tensor:
    """A Gaussian blur, as two matrix products. The weights are renormalised at the edges."""
    sigma = radius * max(x.shape[2:]) / SIDE

    def weights(side: int) -> Tensor:
        places = torch.arange(side)
        distance = (places[:, None] - places).abs() / sigma
        return (-distance.square() / 2).masked_fill(distance > REACH, -torch.inf).softmax(1)

    return weights(x.shape[2]) @ x @ weights(x.shape[3]).T


def ramp(x: Tensor, low: float, high: float) -> Tensor:
    return ((x - low) / (high - low)).clamp(0, 1)


def standing_out(x: Tensor, share: float, floor: float) -> Tensor:
    """Sizes, in multiples of a threshold: that share of each image's largest, and at least the floor."""
    return x / (share * x.amax((1, 2, 3), keepdim=True)).clamp(min=floor)


def shrunk(x: Tensor, most: int) -> Tensor:
    """To a longer side of at most so many pixels."""
    ratio = min(1, most / max(x.shape[2:]))
    return F.adaptive_avg_pool2d(x, (max(2, round(ratio * x.shape[2])), max(2, round(ratio * x.shape[3]))))


def resized(x: Tensor, size: torch.Size) -> Tensor:
    return x if x.shape[2:] == size else F.interpolate(x, size, mode="bicubic", antialias=x.shape[3] > size[1])


def centres(size: torch.Size) -> Tensor:
    """[1, 2, H, W]: where each pixel is, to the right and down, from −1 to 1."""
    down, across = ((2 * torch.arange(side) + 1) / side - 1 for side in size)
    return torch.stack(torch.meshgrid(across, down, indexing="xy"))[None]


def pulled(x: Tensor, flow: Tensor, mode: str = "bilinear") -> Tensor:
    """Each pixel is taken from so far away. `flow` is [N, 2, h, w] of any size, in the units of `centres`."""
    grid = centres(x.shape[2:]) + F.interpolate(flow, x.shape[2:], mode="bilinear")
    return F.grid_sample(x, grid.permute(0, 2, 3, 1), mode, "border", align_corners=False)
