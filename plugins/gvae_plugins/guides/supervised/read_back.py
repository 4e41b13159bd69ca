"""Ours: some of each batch is edited, and the encoder must read back the labels that were set.

Reconstruction never shows the decoder an image's other latents under labels that are not its own. This does.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from gvae_cli.core import Step
from gvae_plugins.guides.supervised.teaching import Taught

SHARE = 0.25
START, RAMP = 0.1, 0.1
"""Shares of the budget. The encoder must learn to read first."""
MOST_PULL = 2.0
"""On an image's values, as a root mean square. It is about reconstruction's, which can so keep edits realistic."""


def read_back_loss(step: Step, exciters: Sequence[Taught], weight: float) -> Tensor:
    """Eq. 6 on edited images. It teaches the decoder alone, so the two networks can't agree on a hidden signal."""
    count = max(2, int(SHARE * len(step.z)))
    z, labels = step.z[:count].detach(), [exciter.other_labels(step, count) for exciter in exciters]
    for exciter, label in zip(exciters, labels, strict=True):
        z = exciter.with_own(z, exciter.code(label))
    edited = step.decode(z)
    read = step.encode(seen := edited.detach().requires_grad_(), frozen=True).mean
    misses = [exciter.miss(exciter.own(read), label) for exciter, label in zip(exciters, labels, strict=True)]
    loss = weight * torch.stack(misses).sum()
    if exciters[0].training:
        pull = torch.autograd.grad(loss, seen)[0].flatten(1).renorm(2, 0, MOST_PULL * seen[0].numel() ** 0.5)
        loss = loss.detach() + (pull * (edited - edited.detach()).flatten(1)).sum()
    return ((step.progress - START) / RAMP).clamp(0, 1) * loss / count
