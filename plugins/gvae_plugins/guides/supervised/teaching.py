"""Ours: excitation on a fixed scale, so that the decoder can be shown the true labels in the slots' place.

A decoder that is told an attribute has no reason to seek it in another latent, however well the two correlate.
"""

from abc import abstractmethod

import torch
from torch import Tensor
from torch.nn import functional as F

from gvae_cli.core import Batch, Dial, Step, Terms
from gvae_plugins.guides.supervised.excitation import LEVEL, Slots

PRECISION = 4
"""Makes a miss of one standard deviation cost about as much as a wrong class."""
CLEAR = 0.75
"""From this far out, a binary slot should show its class. A typical image is at about 1.3."""
DEGREE_GRADIENT = 0.25
"""The share of reconstruction's gradient that reaches a binary slot. With all of it, the slot takes on other things."""


class Taught(Slots):
    """In all its methods, `own` is the slots, [N, slots], and `label` a class's index or a standardised value, [N]."""

    @abstractmethod
    def code(self, label: Tensor) -> Tensor:
        """The slots that stand for a label."""

    def miss(self, own: Tensor, label: Tensor) -> Tensor:
        """−log p(y | z) in Eq. 6, [N]."""
        return self.target.surprise(self.config.gain * own, label)

    def taught(self, own: Tensor, label: Tensor) -> Tensor:
        """What stands in the slots of a labelled example, for the decoder."""
        return self.code(label)

    def borrowed(self, own: Tensor, label: Tensor) -> Tensor:
        """What read-back puts in the slots of one example, from another's slots and label."""
        return self.code(label)

    def reading(self, own: Tensor) -> Tensor:
        return self.target.logits(own).argmax(1)

    def typical(self, own: Tensor) -> Tensor:
        """Each example's slots, replaced by their mean in the class that they show."""
        reading = self.reading(own)
        same = F.one_hot(reading).float()
        return (same.T @ own / same.sum(0).clamp(min=1)[:, None])[reading]

    def labels(self, step: Step) -> Tensor:
        """Each example's label, or the encoder's reading where it has none."""
        label, weight = self.target.read(step.batch)
        return torch.where(weight > 0, label, self.reading(self.own(step.posterior.mean.detach())))

    def losses(self, step: Step) -> Terms:
        """Eq. 6, negated."""
        label, weight = self.target.read(step.batch)
        return {"excitation": self.config.weight * (weight @ self.miss(self.own(step.z), label))}

    def shown(self, z: Tensor, batch: Batch | None) -> Tensor:
        if batch is None or not self.training:
            return z
        (label, weight), own = self.target.read(batch), self.own(z)
        return self.with_own(z, torch.where(weight[:, None] > 0, self.taught(own, label), own))


class TaughtContinuous(Taught):
    """The slot is the standardised value."""

    def code(self, label: Tensor) -> Tensor:
        return label[:, None]

    def miss(self, own: Tensor, label: Tensor) -> Tensor:
        return PRECISION * self.target.surprise(own, label)

    def reading(self, own: Tensor) -> Tensor:
        return own[:, 0]

    def typical(self, own: Tensor) -> Tensor:
        return own

    def dial(self) -> Dial:
        return self.linear_dial(self.target.attribute.std, self.target.attribute.mean)


class TaughtBinary(Taught):
    """The label gives the slot's sign, and the encoder its size.

    Most such labels cut a matter of degree in two. If the slot could not hold the degree, other latents would, and
    an edit would have to fight them.
    """

    def code(self, label: Tensor) -> Tensor:
        return CLEAR * (2 * label[:, None] - 1)

    def taught(self, own: Tensor, label: Tensor) -> Tensor:
        sign = 2 * label[:, None] - 1
        return sign * (sign * own.detach().lerp(own, DEGREE_GRADIENT)).relu()

    def borrowed(self, own: Tensor, label: Tensor) -> Tensor:
        """A large decoder knows an edit by a level that real images seldom have, and then draws a signal in it."""
        code = self.code(label)
        return own.where(own / code > 1, code) if self.config.follow else code

    def dial(self) -> Dial:
        return self.choice_dial(-self.config.level, self.config.level)


class TaughtCategorical(Taught):
    """A slot for each class. The decoder sees only which is highest, so they can carry nothing else."""

    def code(self, label: Tensor) -> Tensor:
        return LEVEL * (self.indicator(label) - 1 / len(self.slots))

    def miss(self, own: Tensor, label: Tensor) -> Tensor:
        """Classes sit at known levels, so that a sweep of one slot is sure to overtake the others."""
        return super().miss(own, label) + (own - self.code(label)).square().sum(1)

    def shown(self, z: Tensor, batch: Batch | None) -> Tensor:
        shares = (2 * self.config.gain * self.own(super().shown(z, batch))).softmax(1)
        return self.with_own(z, 3 * (shares - 1 / len(self.slots)))

    def dial(self) -> Dial:
        return self.choice_dial(off := -LEVEL / len(self.slots), off + LEVEL)


TAUGHT: dict[str, type[TaughtContinuous | TaughtBinary | TaughtCategorical]] = {
    "continuous": TaughtContinuous,
    "binary": TaughtBinary,
    "categorical": TaughtCategorical,
}
