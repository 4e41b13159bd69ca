"""The warp that a change of the pose dials stands for."""

import math

import torch
from torch import Tensor

from gvae_cli.core import POSES, Dial, ExportedLatents, pose_matrix
from gvae_cli.model.trained import Trained


def is_pose(dial: Dial) -> bool:
    return dial.name in POSES and not dial.attribute


def pose_of(trained: Trained, z: ExportedLatents) -> Tensor:
    """[N, D] → each image's pose as a matrix, [N, 3, 3], in half-widths of what the model sees."""
    units = {"°": math.pi / 180, "px": 2 / trained.header.data.shape[-1]}
    pose = {
        dial.name: z[:, dial.slots[0]] * dial.unit * units.get(dial.suffix, 1)
        for dial in filter(is_pose, trained.dials)
    }
    return torch.cat([pose_matrix(pose), torch.eye(3)[2:].expand(len(z), 1, 3)], dim=1)


def pose_change(trained: Trained, before: ExportedLatents, after: ExportedLatents) -> Tensor:
    """[N, 2, 3]: undoes the one pose, and applies the other."""
    return (pose_of(trained, after) @ pose_of(trained, before).inverse())[:, :2]
