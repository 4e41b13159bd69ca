"""For a change of a whole object, such as its size or colour: the image is bent and tinted, and keeps its detail."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from gvae_cli.model.editing.filters import SIDE, blurred, centres, pulled, ramp, resized, shrunk, standing_out

FLOW_SIDE, SAMPLE_SIDE = 32, 16
LEVELS = ((3.0, 10.0), (3.0, 10.0), (1.4, 8.0), (1.4, 8.0))
"""From coarse to fine, the radii by which the renderings are blurred, and of the window that shares one motion."""
SHADING, SMOOTH = 6.0, 7.0
"""Radii. A difference that is broader than the first is no motion, and each step is blurred by the second."""
STIFFNESS, STEP = 1e-4, 1.3
STILL, FURTHEST, MARGIN = 0.005, 0.25, 0.25
"""In half-sides: the least and the greatest motion, and the margin over which it dies away at the frame."""
LIKE, NEAR = 0.1, 0.18
"""Pixels share a tint if their colours, and their places in half-sides, are about this close."""
BEND, TINT = 1.75, 0.75
"""A smooth flow falls short of the decoder's motion, and what it misses shows up as colour. These make up for that."""
DRIFT, FAINT = 0.2, 0.01


def flow_between(old: Tensor, new: Tensor) -> Tensor:
    """The smooth flow by which `old` is most like `new`, by Lucas and Kanade's method: [N, 2, h, w]."""
    old, new = shrunk(old, FLOW_SIDE), shrunk(new, FLOW_SIDE)
    size = old.shape[2:]
    flow, pixel = old.new_zeros(len(old), 2, *size), 2 / torch.tensor(size[::-1]).view(2, 1, 1)
    for soft, window in LEVELS:
        moved, wanted = blurred(pulled(old, flow), soft), blurred(new, soft)
        dy, dx = torch.gradient((moved + wanted) / 2, dim=(2, 3))
        error = wanted - moved - blurred(wanted - moved, SHADING)
        products = torch.stack([dx * dx, dx * dy, dy * dy, dx * error, dy * error], dim=1).mean(2)
        xx, xy, yy, ex, ey = blurred(products, window).unbind(1)
        xx, yy = xx + STIFFNESS, yy + STIFFNESS
        step = torch.stack([yy * ex - xy * ey, xx * ey - xy * ex], dim=1) / (xx * yy - xy * xy)[:, None]
        flow = flow + STEP * pixel * blurred(step.clamp(-2, 2), SMOOTH)
    inside = ramp(1 - centres(size).abs() - pixel / 2, 0, MARGIN)
    return F.softshrink(flow * (inside * (2 - inside)).prod(1, keepdim=True), STILL)


def tint_of(x: Tensor, moved: Tensor, change: Tensor) -> Tensor:
    """For each pixel of `x`, the mean `change` of like pixels of `moved`. So it stops at edges.

    It fades where those pixels disagree, as they do when an outline has moved across some of them.
    """

    def described(image: Tensor) -> Tensor:
        places = centres(image.shape[2:]).expand(len(image), -1, -1, -1)
        return torch.cat([image / LIKE, places / NEAR], dim=1).flatten(2).mT

    guide, samples = blurred(shrunk(x, SIDE), 0.6), described(shrunk(moved, SAMPLE_SIDE))
    values = shrunk(change, SAMPLE_SIDE).flatten(2).mT
    # Gaussian weights are attention with one more feature. Its fast kernel wants all three of one width.
    queries = F.pad(described(guide), (0, 1), value=1)
    keys = torch.cat([samples, -samples.square().sum(2, keepdim=True) / 2], dim=2)
    values = F.pad(torch.cat([values, values.square().sum(2, keepdim=True)], dim=2), (0, 2))
    pooled = F.scaled_dot_product_attention(queries[:, None].contiguous(), keys[:, None], values[:, None], scale=1)
    mean, power = pooled[:, 0, :, :-3], pooled[:, 0, :, -3:-2]
    agreed = mean * mean.square().sum(2, keepdim=True) / (power + 1e-8)
    tint = resized(agreed.mT.reshape(guide.shape), x.shape[2:])
    return tint * ramp(standing_out(tint.square().mean(1, keepdim=True).sqrt(), DRIFT, FAINT), 1, 2)


@dataclass(frozen=True)
class Retouch:
    """What a dial does to N images at strength 1."""

    velocity: Tensor
    tint: Tensor

    @classmethod
    def between(cls, x: Tensor, old: Tensor, new: Tensor) -> "Retouch":
        """From images and two renderings of each, all [N, C, H, W]."""
        flow = flow_between(old, new)
        return cls(BEND * flow, TINT * tint_of(x, pulled(x, flow), new - pulled(old, flow)))


def integrated(velocity: Tensor) -> Tensor:
    """The flow, in four short steps, so that it never folds the image over."""
    fastest = velocity.square().sum(1, keepdim=True).amax((2, 3), keepdim=True).sqrt()
    flow = velocity / (fastest / FURTHEST).clamp(min=1) / 4
    for _ in range(2):
        flow = flow + pulled(flow, flow)
    return flow
