"""Compares turning a pose dial with really warping the image."""

import torch
from torch import Tensor

from gvae_cli.core import Dial, warp
from gvae_cli.model.counterfactual import Start, counterfactual
from gvae_cli.model.editing.poses import pose_change
from gvae_cli.model.trained import Trained

TURN = 1.5
"""How far a pose dial is turned, towards the middle, in latent units."""


def turned_and_warped(trained: Trained, start: Start, rebuilt: Tensor, dial: Dial) -> tuple[Tensor, Tensor]:
    """The renderings with the dial turned, and the reconstructions warped by as much."""
    after, (slot,) = start.z.clone(), dial.slots
    after[:, slot] -= torch.where(start.z[:, slot] > 0, TURN, -TURN)
    turned = counterfactual(trained, start, {slot + 1: after[:, slot]}, rendered=True)
    return turned, warp(rebuilt, pose_change(trained, start.z, after))
