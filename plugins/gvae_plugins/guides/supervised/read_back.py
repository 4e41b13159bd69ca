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


def read_back_loss(step: Step, exciters: Sequence[Taught]) -> Tensor:
    """Eq. 6 on edited images. The encoder is frozen as it reads, so it can't learn a hidden signal of the decoder's.

    An edit takes all its labels from one other image. Asked for a combination that the data lacks, the decoder would
    learn whatever pattern fools the encoder.
    """
    count = max(2, int(SHARE * len(step.z)))
    z, labels = step.z[:count].detach(), [exciter.labels(step)[-count:] for exciter in exciters]
    for exciter, label in zip(exciters, labels, strict=True):
        z = exciter.with_own(z, exciter.borrowed(exciter.own(step.z[-count:].detach()), label))
    read = step.encode(step.decode(z), frozen=True).mean
    misses = [exciter.miss(exciter.own(read), label).mean() for exciter, label in zip(exciters, labels, strict=True)]
    return ((step.progress - START) / RAMP).clamp(0, 1) * torch.stack(misses).sum()
