"""Ours: shows an object on a plain background at one place and size, whatever its own; or jittered from there."""

import torch
from torch import Tensor, nn

from gvae_cli.core import pose_matrix, warp
from gvae_cli.core.warping import moments

PLACES = ("x", "y", "scale")
LEAST_SPREAD = 0.02
FARTHEST = 8.0
"""The networks are shown no place beyond this, which only a blank or a speck reaches."""
JITTER = {"x": 0.08, "y": 0.08, "scale": 0.08, "rotation": 0.17, "shear": 0.15}
BEND = 0.085
"""The largest random changes, in half-widths, logarithms and radians."""


def jittered(x: Tensor, jitter: float, undone: Tensor | None = None) -> Tensor:
    """[N, C, H, W], each under a random warp, once its x, y and log-size in `undone`, [N, 3], are taken away."""
    right, down, size = (x.new_zeros(len(x), len(PLACES)) if undone is None else undone).unbind(1)
    pose, bend = {"scale": torch.zeros_like(size)}, None
    if jitter:
        pose = {name: jitter * most * (2 * torch.rand_like(size) - 1) for name, most in JITTER.items()}
        bend = jitter * BEND * size.exp().view(-1, 1, 1, 1) * (2 * torch.rand(len(x), 2, 5, 5, device=x.device) - 1)
    linear, shift = pose_matrix(pose | {"scale": pose["scale"] - size}).split([2, 1], dim=2)
    shift = shift - linear[..., :1] * right.view(-1, 1, 1) - linear[..., 1:] * down.view(-1, 1, 1)
    return warp(x, torch.cat([linear, shift], dim=2), bend)


class Centring(nn.Module):
    """A *place* is an object's x, y and log-size, standardised over the training images: [N, 3]."""

    mean: Tensor
    std: Tensor

    def __init__(self, radius: float) -> None:
        """`radius` is a centred object's radius of gyration, in half-widths."""
        super().__init__()
        self.radius = radius
        self.register_buffer("mean", torch.zeros(len(PLACES)))
        self.register_buffer("std", torch.ones(len(PLACES)))

    def fit(self, examples: Tensor) -> None:
        places = self.measured(examples)
        self.mean.copy_(places.mean(0))
        self.std.copy_(places.std(0, correction=0).clamp(min=LEAST_SPREAD))

    def places(self, x: Tensor) -> Tensor:
        return (self.measured(x) - self.mean) / self.std

    def measured(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            _, centre, radius = moments(x)
        return torch.cat([centre, (radius[:, None] / self.radius).log()], dim=1)

    def centred(self, x: Tensor, places: Tensor, jitter: float = 0) -> Tensor:
        """The jitter joins the centring, since a second resampling would blur the strokes."""
        return jittered(x, jitter, self.mean + self.std * places)

    def placed(self, x: Tensor, places: Tensor) -> Tensor:
        """The inverse of `centred`."""
        return warp(x, pose_matrix(dict(zip(PLACES, (self.mean + self.std * places).unbind(1), strict=True))))
