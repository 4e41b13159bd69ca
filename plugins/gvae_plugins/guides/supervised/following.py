"""Ours: in an edit, the unguided latents follow the dial.

A model with latents to spare keeps the look of an attribute in them too, and its slot alone then changes little.
"""

import torch
from torch import Tensor, nn

RIDGE, LEAST_LEVEL = 1e-3, 0.5


class Follower(nn.Module):
    """A regression of the unguided latents on every attribute at once, so that each moves only by its own part."""

    slopes: Tensor
    levels: Tensor
    """How far from 0 each slot typically lies."""

    def __init__(self, slots: int, unguided: int) -> None:
        super().__init__()
        self.register_buffer("slopes", torch.zeros(slots, unguided))
        self.register_buffer("levels", torch.ones(slots))

    def fit(self, slots: Tensor, unguided: Tensor) -> None:
        """[N, slots], [N, R]"""
        self.levels.copy_(torch.stack(slots.aminmax(dim=0)).abs().mean(0).clamp(min=LEAST_LEVEL))
        x, y = (each.double() - each.double().mean(0) for each in (slots, unguided))
        gram = x.T @ x / len(x) + RIDGE * torch.eye(x.shape[1], device=x.device)
        self.slopes.copy_(torch.linalg.solve(gram, x.T @ y / len(x)))

    def forward(self, change: Tensor) -> Tensor:
        """A change of the slots, [N, slots] → that of the unguided latents, [N, R]."""
        return change @ self.slopes
