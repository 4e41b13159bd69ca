"""Ours: a part of each batch becomes warped copies of the rest, which tell the encoder what is pose and what is not."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from gvae_cli.core import Batch, pose_matrix, warp

BEND, NUDGE = 0.14, 0.1
"""The largest elastic distortion and shift of a jittered copy, in half-widths."""
TEMPERATURE = 0.2


def jitter(count: int, nudged: bool, device: torch.device) -> Tensor:
    """Displacements for `warp`, [count, 2, 4, 4]."""
    bend = BEND * (2 * torch.rand(count, 2, 4, 4, device=device) - 1)
    return bend + NUDGE * (2 * torch.rand(count, 2, 1, 1, device=device) - 1) if nudged else bend


def with_copies(batch: Batch, warps: dict[str, Tensor], bend: Tensor | None) -> Batch:
    """Replace the end of the batch with its start, each copy under its own warp."""
    matrix = pose_matrix(warps)
    copies = len(matrix)
    # A warp may change an attribute, such as size, so the copies go unlabelled.
    labels = {
        name: torch.cat([label[:-copies], torch.full_like(label[:copies], math.nan)])
        for name, label in batch.labels.items()
    }
    x = torch.cat([batch.x[:-copies], warp(batch.x[:copies, 0], matrix, bend)[:, None]])
    return replace(batch, x=x, labels=labels, warps=warps)


def moved(pose: dict[str, Tensor], change: dict[str, Tensor]) -> dict[str, Tensor]:
    """The pose of an object once its image is warped by `change`. Exact, but to first order with shear."""
    position = (pose_matrix(change)[:, :, :2] @ pose_matrix(pose)[:, :, 2:])[:, :, 0]
    start = pose | {"x": position[:, 0], "y": position[:, 1]}
    return {name: start[name] + change[name] for name in pose}


def invariance_loss(content: Tensor, copies: int) -> Tensor:
    """How far each copy's content is from its original's. `content` is [S, K], with the copies last."""
    return (content[-copies:] - content[:copies]).square().sum() / copies


def contrast_loss(content: Tensor, copies: int) -> Tensor:
    """SimCLR's loss (Chen et al., 2020): a copy and its original must pick each other from the batch, by angle.

    Unlike `invariance_loss`, it can't be met by letting the content collapse.
    """
    unit = F.normalize(content)
    itself = torch.eye(len(unit), dtype=torch.bool, device=unit.device)
    beliefs = (unit @ unit.T / TEMPERATURE).masked_fill(itself, -math.inf).log_softmax(1)
    return -(beliefs[:copies, -copies:] + beliefs[-copies:, :copies]).diagonal().mean() / 2
