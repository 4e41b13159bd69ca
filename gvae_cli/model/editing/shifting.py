"""Edits vectors by what the decoder changes, so that each keeps whatever is its own, and its gaps."""

import torch
from torch import Tensor

from gvae_cli.core import ExportedLatents
from gvae_cli.data.features import settled
from gvae_cli.model.editing.paint import Paint
from gvae_cli.model.editing.strength import aims_between, strengths
from gvae_cli.model.trained import Trained

TRIES = 8


def shift(trained: Trained, x: Tensor, before: ExportedLatents, after: ExportedLatents, kept: Tensor | None) -> Paint:
    """For vectors `x` with the latents `before`. What is `kept`, [F], stays, and the rest makes up for it."""
    aims, rest = aims_between(trained.settable_dials, before, after)
    old, free = trained.decode_edit(before, before), torch.ones(1) if kept is None else ~kept

    def moved(change: Tensor) -> Tensor:
        return settled(x + free * change, x, trained.header.preprocess)

    if not trained.keeps_originals:
        edited = moved(trained.decode_edit(before, after) - x)
    elif not aims:
        edited = moved(trained.decode_edit(before, after) - old)
    else:
        changes = torch.stack([trained.decode_edit(before, aim.alone(before)) - old for aim in aims], dim=1)
        origin = trained.decode_edit(before, rest) - old

        def pushed(strength: Tensor) -> Tensor:
            return moved(origin + (strength[:, :, None] * changes).sum(1))

        cap = trained.config.edit.strongest
        edited = pushed(strengths(aims, lambda each: trained.encode(pushed(each)).mean, cap, TRIES))
    return Paint((edited - x).nan_to_num(), torch.zeros_like(x[:, :1]))
