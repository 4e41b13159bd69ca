"""Finds how hard to push each image, in a closed loop: edit it, read the result, and try again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from gvae_cli.core import Dial

TRIES = 4
SAME, NEAR = 0.05, 0.25
"""In latent units. An image this near a value has it already, and an edit this near has reached it."""


@dataclass(frozen=True)
class Aim:
    """Where an edit should take one dial. `before` and `after` are its slots, [N, slots], as is any `reading`."""

    dial: Dial
    before: Tensor
    after: Tensor

    @classmethod
    def between(cls, dial: Dial, before: Tensor, after: Tensor) -> "Aim":
        """From whole latents, [N, D]."""
        return cls(dial, before[:, dial.slots], after[:, dial.slots])

    def alone(self, before: Tensor) -> Tensor:
        """Whole latents, in which only this dial is set."""
        z = before.clone()
        z[:, self.dial.slots] = self.after
        return z

    def of(self, z: Tensor) -> Tensor:
        return z[:, self.dial.slots]

    def position(self, reading: Tensor) -> Tensor:
        """[N]: a single slot's value, or how far the wanted class stands above its best rival."""
        if reading.shape[1] == 1:
            return reading[:, 0]
        wanted = F.one_hot(self.after.argmax(1), reading.shape[1]).bool()
        return reading[wanted] - reading.masked_fill(wanted, -torch.inf).amax(1)

    def progress(self, reading: Tensor) -> Tensor:
        """[N]: 0 at the start, and 1 at the aim."""
        start, end = self.position(self.before), self.position(self.after)
        return ((self.position(reading) - start) / (end - start)).nan_to_num(1, 1, 1)

    def met(self, reading: Tensor, within: float) -> Tensor:
        """[N]: whether a reading shows the wanted class, or lies within so much of the wanted value."""
        if self.dial.classes:
            return self.dial.read(reading) == self.dial.read(self.after)
        return (reading - self.after).abs().amax(1) <= within

    def is_reached(self, reading: Tensor) -> Tensor:
        """[N]: a step that is shorter than `NEAR` must also have gone half of its way."""
        return self.met(reading, NEAR) & (bool(self.dial.classes) | (self.progress(reading) > 0.5))


def aims_between(dials: Sequence[Dial], before: Tensor, after: Tensor) -> tuple[list[Aim], Tensor]:
    """The attributes that change; and the latents with every other change, but none of theirs."""
    every, rest = (Aim.between(dial, before, after) for dial in dials if dial.attribute), after.clone()
    aims = [aim for aim in every if not aim.before.equal(aim.after)]
    for aim in aims:
        rest[:, aim.dial.slots] = aim.before
    return aims, rest


def strengths(aims: Sequence[Aim], read: Callable[[Tensor], Tensor], cap: float, tries: int = TRIES) -> Tensor:
    """[N, K] in 0..`cap`. `read` takes strengths to the latents of the images edited with them, [N, D].

    Each is bisected, and then interpolated within its last bracket, so that it varies smoothly with the aim.
    """
    low = torch.zeros(len(aims[0].before), len(aims))
    high, at_low, at_high = torch.full_like(low, cap), low.clone(), torch.ones_like(low)
    for _ in range(tries):
        z = read(middle := (low + high) / 2)
        progress = torch.stack([aim.progress(aim.of(z)) for aim in aims], dim=1)
        short = progress < 1
        low, at_low = middle.where(short, low), progress.where(short, at_low)
        high, at_high = high.where(short, middle), at_high.where(short, progress)
    return low.lerp(high, (1 - at_low) / (at_high - at_low))
