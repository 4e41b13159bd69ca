"""Excitation (Eq. 6) of an attribute with a slot for each class, or one slot for a value."""

from abc import ABC, abstractmethod
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gvae_cli.core import Batch, Dial, Step, Terms
from gvae_plugins.guides.supervised.config import SupervisedConfig
from gvae_plugins.guides.supervised.target import Target

LEVEL = 1.5
"""How far a class's own slot stands above the others."""


class RisingMlp(nn.Module):
    """The authors' classifier of one latent, with weights kept positive so that more z means more of it."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise((1, 32, 32, 1)))
        self.norms = nn.ModuleList(nn.BatchNorm1d(32, affine=False) for _ in range(2))

    def forward(self, z: Tensor) -> Tensor:
        h = z.reshape(-1, 1)
        for depth, layer in enumerate(self.layers):
            assert isinstance(layer, nn.Linear)
            h = F.linear(h, layer.weight.abs(), layer.bias)
            if depth < len(self.norms):
                h = F.leaky_relu(self.norms[depth](h), 0.2)
        return h.view_as(z)


class Slots(nn.Module, ABC):
    """The latents of one attribute."""

    def __init__(self, config: SupervisedConfig, target: Target, start: int) -> None:
        super().__init__()
        self.config, self.target = config, target
        self.slots = range(start, start + target.outputs)

    @abstractmethod
    def losses(self, step: Step) -> Terms: ...

    @abstractmethod
    def shown(self, z: Tensor, batch: Batch | None) -> Tensor: ...

    @abstractmethod
    def dial(self) -> Dial: ...

    def own(self, z: Tensor) -> Tensor:
        return z[:, self.slots.start : self.slots.stop]

    def with_own(self, z: Tensor, own: Tensor) -> Tensor:
        return torch.cat([z[:, : self.slots.start], own, z[:, self.slots.stop :]], dim=1)

    def indicator(self, label: Tensor) -> Tensor:
        """[S] class indices → [S, classes]"""
        return (label[:, None] == torch.arange(len(self.slots), device=label.device)).float()

    def summary(self, own: Tensor) -> Tensor:
        if len(self.slots) > 1:
            return 2 * (self.config.gain * own).softmax(1)
        return torch.cat([(own / 2).tanh(), (self.config.gain * own / 2).tanh()], dim=1)

    def linear_dial(self, unit: float, offset: float) -> Dial:
        name, span = self.target.attribute.name, self.target.attribute.span
        span = span and ((span[0] - offset) / unit, (span[1] - offset) / unit)
        return Dial(
            name=name,
            kind="linear",
            slots=tuple(self.slots),
            attribute=True,
            suffix=self.target.attribute.unit,
            unit=unit,
            offset=offset,
            span=span,
        )

    def choice_dial(self, off: float, on: float) -> Dial:
        name, classes = self.target.attribute.name, self.target.attribute.classes
        return Dial(name=name, kind="choice", slots=tuple(self.slots), attribute=True, classes=classes, off=off, on=on)


class SlotExcitation(Slots):
    """Without `teach`, as in the paper: the slots take what scale they like, which is tracked."""

    moments: Tensor

    def __init__(self, config: SupervisedConfig, target: Target, start: int) -> None:
        super().__init__(config, target, start)
        self.classifier = RisingMlp() if config.head == "mlp" and not target.continuous else None
        self.register_buffer("moments", torch.zeros(5))

    def losses(self, step: Step) -> Terms:
        """Eq. 6, negated."""
        z = self.own(step.z)
        if self.classifier is not None:
            output = self.classifier(z)
        else:
            output = z if self.target.continuous else self.config.gain * z
        if self.training:
            self.track(step)
        loss = self.target.loss(output, step.batch)
        if len(self.slots) > 1 and self.config.saturate:
            # Ours: classes sit at known levels, so that a sweep of one slot is sure to overtake the others.
            label, weight = self.target.read(step.batch)
            levels = LEVEL * (self.indicator(label) - 1 / len(self.slots))
            loss = loss + weight @ (self.own(step.posterior.mean) - levels).square().sum(1)
        return {"excitation": self.config.weight * loss}

    def shown(self, z: Tensor, batch: Batch | None) -> Tensor:
        """Ours: the highest slot wins, so one slot alone can switch the class, and none can carry anything else."""
        if len(self.slots) == 1 or not self.config.saturate:
            return z
        shares = (self.config.gain * self.own(z)).softmax(1)
        if batch is not None and self.training:
            # Given the true class from the first step, the decoder never learns to seek it in other latents.
            label, weight = self.target.read(batch)
            shares = torch.where(weight[:, None] > 0, self.indicator(label), shares)
        return self.with_own(z, 3 * (shares - 1 / len(self.slots)))

    @torch.no_grad()
    def track(self, step: Step) -> None:
        """Keep running sums for the regression of a slot's mean on its label (0 or 1 for a class)."""
        label, weight = self.target.read(step.batch)
        z = self.own(step.posterior.mean)
        y = label[:, None].float() if len(self.slots) == 1 else self.indicator(label)
        sums = (torch.stack([torch.ones_like(y), y, z, y * y, y * z]).mean(2) * weight).sum(1)
        self.moments.lerp_(sums, 0.01)

    def dial(self) -> Dial:
        count, *sums = self.moments.tolist()
        y, z, yy, yz = (total / max(count, 1e-12) for total in sums)
        slope = (yz - y * z) / max(yy - y * y, 1e-12)
        if slope < 1e-3:  # Nothing is learned yet.
            slope, y, z = 1.0, 0.0, 0.0
        intercept = z - slope * y
        attribute = self.target.attribute
        if self.target.continuous:
            return self.linear_dial(unit := attribute.std / slope, attribute.mean - unit * intercept)
        return self.choice_dial(intercept, intercept + slope)
