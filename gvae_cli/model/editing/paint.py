"""A change of images that is found at the model's size, and can be applied at any."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gvae_cli.data.pixels import with_channels
from gvae_cli.model.editing.filters import pulled, resized


@dataclass(frozen=True)
class Paint:
    """Takes x to x + `colour` − `cover`·x, and then moves it by `flow`. Where all are zero, x stays exactly."""

    colour: Tensor
    """[N, *shape]"""
    cover: Tensor
    """[N, 1, H, W]: how much of the image gives way to the rendering."""
    flow: Tensor | None = None
    """[N, 2, h, w], as `pulled` takes it."""

    @classmethod
    def opaque(cls, rendering: Tensor) -> "Paint":
        return cls(rendering, torch.ones_like(rendering[:, :1]))

    def times(self, shares: Tensor) -> "Paint":
        """With so much of each example's paint, [N]."""
        kept = shares.view(-1, *(1,) * (self.colour.dim() - 1))
        return Paint(kept * self.colour, kept * self.cover, None if self.flow is None else kept * self.flow)

    def __getitem__(self, rows: slice | Tensor) -> "Paint":
        return Paint(self.colour[rows], self.cover[rows], None if self.flow is None else self.flow[rows])

    def coloured(self, x: Tensor) -> Tensor:
        """Images may be grey or colour, and a grey model leaves their hues alone."""
        if x.dim() == 2:
            return (1 - self.cover) * x + self.colour
        colour, cover = resized(self.colour, x.shape[2:]), resized(self.cover, x.shape[2:])
        painted = x - cover * with_channels(x, min(x.shape[1], colour.shape[1])) + with_channels(colour, x.shape[1])
        return painted.clamp(x.clamp(max=0), x.clamp(min=1))

    def moved(self, x: Tensor) -> Tensor:
        if self.flow is None:
            return x
        moves = resized(self.flow.abs().sum(1, keepdim=True), x.shape[2:]) > 0
        lowest, highest = x.amin((1, 2, 3), keepdim=True), x.amax((1, 2, 3), keepdim=True)
        return pulled(x, self.flow, "bicubic").clamp(lowest, highest).where(moves, x)

    def on(self, x: Tensor) -> Tensor:
        return self.moved(self.coloured(x))
