"""Edits vectors by what the decoder changes, so that each keeps whatever is its own, and its gaps."""

from dataclasses import replace

import torch
from torch import Tensor

from gvae_cli.core import ExportedLatents
from gvae_cli.data.features import settled
from gvae_cli.model.editing.paint import Paint
from gvae_cli.model.editing.strength import Aim, aims_between, strengths
from gvae_cli.model.trained import Trained

TRIES, CLEAR = 8, 0.5
"""A class gets the decoder's change, and more only until it reads so far towards its level. The rest is caricature."""


def clear_case(aim: Aim) -> Aim:
    """A rarer class must read further out before `predict` gives it."""
    if not (dial := aim.dial).classes:
        return aim
    slope, *biases = dial.odds or (1, *[0] * len(dial.classes))
    handicap = (max(biases) - torch.tensor(biases))[dial.read(aim.after), None] / slope
    towards = aim.after.sign() if len(dial.slots) == 1 else aim.after == aim.after.amax(1, keepdim=True)
    return replace(aim, after=CLEAR * aim.after + handicap * towards)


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

        least = torch.tensor([float(bool(aim.dial.classes)) for aim in aims])
        same_class = torch.stack([aim.met(aim.before, 0) & bool(aim.dial.classes) for aim in aims], dim=1)

        def pushed(strength: Tensor) -> Tensor:
            return moved(origin + (strength.maximum(least).masked_fill(same_class, 1)[:, :, None] * changes).sum(1))

        clear, cap = list(map(clear_case, aims)), trained.config.edit.strongest
        edited = pushed(strengths(clear, lambda each: trained.encode(pushed(each)).mean, cap, TRIES))
    return Paint((edited - x).nan_to_num(), torch.zeros_like(x[:, :1]))
