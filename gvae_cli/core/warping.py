"""Affine poses (Eq. 5), the operator ∘ of Eq. 3, and the pose that an object's moments give."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional as F

POSES = ("rotation", "scale", "x", "y", "shear")


def pose_matrix(pose: Mapping[str, Tensor]) -> Tensor:
    """Eq. 5: the matrix that takes a template's points to the image's. [N] for each pose → [N, 2, 3].

    It scales by exp(scale), shears the top to the right, turns anticlockwise by `rotation` radians, then
    shifts right by `x` and down by `y` half-widths. Poses left out are zero.
    """
    zero = torch.zeros_like(next(iter(pose.values())))
    angle, log_scale, x, y, shear = (pose.get(name, zero) for name in POSES)
    cos, sin = angle.cos() * log_scale.exp(), angle.sin() * log_scale.exp()
    return torch.stack([cos, sin - shear * cos, x, -sin, cos + shear * sin, y], dim=1).view(-1, 2, 3)


def warp(images: Tensor, matrix: Tensor, bend: Tensor | None = None) -> Tensor:
    """τ ∘ image: move each image's content by its matrix. [N, C, H, W], [N, 2, 3] → [N, C, H, W].

    Distances are in half-widths along both axes, so that a rotation stays one on a non-square image.
    `bend`, [N, 2, h, w], is a coarse field of further displacements.
    """
    height, width = images.shape[-2:]
    aspect = height / width
    a, b, x, c, d, y = (entry[:, None, None] for entry in matrix.flatten(1).unbind(1))
    across = (2 * torch.arange(width, device=images.device) + 1) / width - 1 - x
    down = ((2 * torch.arange(height, device=images.device) + 1) / height - 1)[:, None] * aspect - y
    det = a * d - b * c
    source_x = d / det * across - b / det * down
    source_y = a / (det * aspect) * down - c / (det * aspect) * across
    grid = torch.stack([source_x, source_y], dim=-1)
    if bend is not None:
        grid = grid + F.interpolate(bend, (height, width), mode="bilinear", align_corners=True).permute(0, 2, 3, 1)
    # torch's CPU backward pass crashes on a NaN in the grid, before a diverged run can be stopped.
    return F.grid_sample(images, grid.nan_to_num(), padding_mode="border", align_corners=False)


def moments(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """[N, C, H, W] → each image less its plain background, its ink's centre, [N, 2], and radius of gyration, [N].

    Distances are in half-widths.
    """
    height, width = x.shape[2:]
    x = x - torch.cat([x[:, :, 0], x[:, :, -1], x[..., 0], x[..., -1]], dim=2).mean(2)[..., None, None]
    ink = x.abs().amax(1)
    ink = (ink - 0.2 * ink.amax((1, 2), keepdim=True)).clamp(min=0)  # Faint noise far away would swell the radius.
    ink = ink / ink.sum((1, 2), keepdim=True).clamp(min=1e-6)
    down, across = ((2 * torch.arange(side, device=x.device) + 1 - side) / width for side in (height, width))
    centre = torch.stack([ink.sum(1) @ across, ink.sum(2) @ down], dim=1)
    variance = ink.sum(1) @ across.square() + ink.sum(2) @ down.square() - centre.square().sum(1)
    return x, centre, variance.clamp(min=1 / width**2).sqrt()
