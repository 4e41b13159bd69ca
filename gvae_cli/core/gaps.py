"""Vectors of features may have gaps, which travel as NaN."""

import torch
from torch import Tensor, nn

from gvae_cli.core.spec import DataSpec

FURTHEST = 8
"""In standard deviations. A value beyond it says no more."""


def squared_errors(made: Tensor, x: Tensor) -> Tensor:
    """[N, *shape] each → [N]: the mean over the values that `x` has."""
    known = ~x.isnan()
    return (made - x).where(known, 0).square().flatten(1).sum(1) / known.flatten(1).sum(1).clamp(min=1)


def filled(x: Tensor, made: Tensor) -> Tensor:
    """`x`, with whatever was made in its gaps, so that no error arises there."""
    return x.where(~x.isnan(), made.detach())


class Standardiser(nn.Module):
    """[N, F] → [N, 2F]: each value in standard deviations from its mean, and then whether each is missing.

    A signal's values share the standard deviation of its liveliest, so that the quiet ones stay quiet.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, data: DataSpec) -> None:
        super().__init__()
        self.data = data
        self.register_buffer("centre", torch.zeros(data.values))
        self.register_buffer("spread", torch.ones(data.values))

    def fit(self, examples: Tensor) -> None:
        self.centre.copy_(centre := examples.nanmean(0).nan_to_num(0.5))
        spread = (examples - centre).square().nanmean(0).sqrt().nan_to_num()
        if self.data.signal:
            spread[slice(*self.data.signal)] = spread[slice(*self.data.signal)].max()
        for start, stop in self.data.words:
            spread[start:stop] = 0.5
        self.spread.copy_(spread.where(spread > 0, 0.25))

    def forward(self, x: Tensor) -> Tensor:
        missing = x.isnan()
        standard = ((x.where(~missing, self.centre) - self.centre) / self.spread).clamp(-FURTHEST, FURTHEST)
        return torch.cat([standard, missing.to(x.dtype)], dim=1)
