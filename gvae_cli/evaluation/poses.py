"""Compares turning a pose dial with really warping the image."""

import math

import torch
from torch import Tensor

from gvae_cli.core import Dial, pose_matrix, warp
from gvae_cli.model.counterfactual import Start, counterfactual
from gvae_cli.model.trained import Trained

TURN = 1.5
"""How far a pose dial is turned, towards the middle, in latent units."""


def turned_and_warped(trained: Trained, start: Start, rebuilt: Tensor, dial: Dial) -> tuple[Tensor, Tensor]:
    """The images with the dial turned, and their reconstructions warped by as much, about their own centres."""

    def unit(dial: Dial) -> float:
        """One latent unit in radians, half-widths and so on."""
        return dial.unit * {"°": math.pi / 180, "px": 2 / rebuilt.shape[-1]}.get(dial.suffix, 1)

    def position(axis: str) -> Tensor:
        dial = next((dial for dial in trained.dials if dial.name == axis and not dial.attribute), None)
        return torch.zeros(len(start)) if dial is None else start.z[:, dial.slots[0]] * unit(dial)

    (slot,) = dial.slots
    change = torch.where((own := start.z[:, slot]) > 0, -TURN, TURN)
    matrix = pose_matrix({dial.name: change * unit(dial)})
    if dial.name not in ("x", "y"):
        centre = torch.stack([position("x"), position("y")], dim=1)[..., None]
        matrix[:, :, 2:] = centre - matrix[:, :, :2] @ centre
    return counterfactual(trained, start, {slot + 1: own + change}), warp(rebuilt, matrix)
