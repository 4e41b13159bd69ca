"""A named control over some latents, in the user's units."""

import math
from typing import Literal

from torch import Tensor

from gvae_cli.core.errors import UserError, choose
from gvae_cli.core.spec import Config

TRUTH = {"true": True, "yes": True, "y": True, "1": True, "+1": True}
TRUTH |= {"false": False, "no": False, "n": False, "0": False, "-1": False}
PRIOR_SPAN = (-2.5, 2.5)
"""The range of a latent that has none of its own."""
FURTHEST = 100
"""No latent is set further from 0."""


class Dial(Config):
    """Maps a value that users understand to the latents in `slots` (counted from 0).

    - `linear`: value = offset + unit·z.
    - `factor`: value = exp(unit·z).
    - `choice`: one slot a class, or a single slot for two classes; `on` and `off` are the slots' levels.
    - `embedding`: the slots hold the attribute together and have no values to set.
    """

    name: str
    kind: Literal["linear", "factor", "choice", "embedding"]
    slots: tuple[int, ...]
    attribute: bool = False
    """Whether the data's labels of this name taught the dial."""
    unit: float = 1.0
    offset: float = 0.0
    suffix: str = ""
    classes: tuple[str, ...] = ()
    on: float = 1.0
    off: float = -1.0
    span: tuple[float, float] | None = None
    """The ends of a single slot's range in the training data, once they are known."""

    @property
    def slot_names(self) -> list[str]:
        if self.kind == "embedding":
            return [f"{self.name}_{i + 1}" for i in range(len(self.slots))]
        if self.kind != "choice" or self.classes == ("false", "true"):
            return [self.name]
        return [f"{self.name}_{name}" for name in self.classes[-len(self.slots) :]]

    @property
    def levels(self) -> list[list[float]]:
        """The slots' values for each class."""
        return [self.latents(name) for name in self.classes]

    def latents(self, value: str | float | bool) -> list[float]:
        """The slots' values that mean `value`."""
        if self.kind == "embedding":
            raise UserError(f"'{self.name}' has no values to set; set its latents by number, as in z1=1.5.")
        if self.kind == "choice":
            return self._levels(str(value))
        text = str(value).strip().removesuffix(self.suffix)
        try:
            number = float(text[:-1] if self.kind == "factor" and text.endswith(("x", "X", "×")) else text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise UserError(f"'{self.name}' takes a number, not '{value}'.")
        if self.kind == "factor" and number <= 0:
            raise UserError(f"'{self.name}' is a factor and must be above 0, not {value}.")
        z = (number - self.offset if self.kind == "linear" else math.log(number)) / self.unit
        if abs(z) > FURTHEST:
            usual = " to ".join(map(self.describe, self.span or PRIOR_SPAN))
            raise UserError(f"{value} is far outside what '{self.name}' can draw. It usually runs from {usual}.")
        return [z]

    def _levels(self, value: str) -> list[float]:
        if self.classes == ("false", "true") and value.casefold() in TRUTH:
            value = str(TRUTH[value.casefold()]).lower()
        chosen = choose(f"value of '{self.name}'", value, self.classes)
        return [self.on if name == chosen else self.off for name in self.classes[-len(self.slots) :]]

    def read(self, slots: Tensor) -> Tensor:
        """What the slots, [N, slots], say of each example: a class's index, or a value in the user's units. [N]"""
        if self.kind == "linear":
            return self.offset + self.unit * slots[:, 0]
        if self.kind == "factor":
            return (self.unit * slots[:, 0]).exp()
        return slots.argmax(1) if len(self.slots) > 1 else (slots[:, 0] > (self.on + self.off) / 2).long()

    def describe(self, z: float) -> str:
        """A slot's value in the user's units, or as it is where the dial has none."""
        if self.kind == "factor":
            return f"{math.exp(self.unit * z):.2f}x"
        if self.kind == "linear":
            digits = max(0, 1 - math.floor(math.log10(abs(self.unit))))
            return f"{self.offset + self.unit * z:z.{digits}f}{self.suffix}"
        return f"{z:+z.1f}"
