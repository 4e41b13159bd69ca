"""A named control over some latents, in the user's units."""

import math
from typing import TYPE_CHECKING, Literal

from gvae_cli.core.errors import UserError, choose, some
from gvae_cli.core.spec import Config

if TYPE_CHECKING:
    from torch import Tensor

TRUTH = {"true": True, "yes": True, "y": True, "1": True, "+1": True}
TRUTH |= {"false": False, "no": False, "n": False, "0": False, "-1": False}
PRIOR_SPAN = (-2.5, 2.5)
"""The range of a latent that has none of its own."""
FURTHEST = 100
"""No latent is set further from 0."""


def is_step(value: object) -> bool:
    return isinstance(value, str) and value.strip().startswith(("+=", "-="))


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
    odds: tuple[float, ...] = ()
    """A slope and each class's bias, which turn `scores` into calibrated logits, if they were fitted."""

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

    @property
    def is_never_negative(self) -> bool:
        return self.kind == "factor" or self.offset + self.unit * ((self.span or PRIOR_SPAN)[0] + 1e-6) >= 0

    def latents(self, value: str | float | bool, now: float = 0.0) -> list[float]:
        """The slots' values that mean `value`. A step, such as `+=10`, counts from the slot's value `now`."""
        if self.kind == "embedding":
            raise UserError(f"'{self.name}' has no values to set; set its latents by number, as in z1=1.5.")
        if self.kind == "choice":
            return self._levels(str(value))
        text = str(value).strip()
        number = self._number(text[2:] if is_step(text) else text)
        if is_step(text):
            current = self.offset + self.unit * now if self.kind == "linear" else math.exp(self.unit * now)
            number = current + (number if text[0] == "+" else -number)
        if self.kind == "factor" and number <= 0:
            raise UserError(f"'{self.name}' is a factor and must be above 0, not {number:g}.")
        if isinstance(value, str) and text[0] in "+-" and not is_step(text) and self.is_never_negative:
            plain = f", or {self.name}={text[1:]} for that value" * (text[0] == "+")
            raise UserError(
                f"{self.name}={text} is ambiguous, as '{self.name}' is never negative. "
                f"Write {self.name}{text[0]}={text[1:]} for a step{plain}."
            )
        z = (number - self.offset if self.kind == "linear" else math.log(number)) / self.unit
        if abs(z) > FURTHEST:
            usual = " to ".join(map(self.describe, self.span or PRIOR_SPAN))
            raise UserError(f"{value} is far outside what '{self.name}' can draw. It usually runs from {usual}.")
        return [z]

    def _number(self, value: str) -> float:
        text = value.removesuffix(self.suffix)
        try:
            number = float(text[:-1] if self.kind == "factor" and text.endswith(("x", "X", "×")) else text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise UserError(f"'{self.name}' takes a number, not '{value}'.")
        return number

    def _levels(self, value: str) -> list[float]:
        if is_step(value):
            raise UserError(f"'{self.name}' has classes, and so no steps. Set it to one of: {some(self.classes)}.")
        if self.classes == ("false", "true") and value.casefold() in TRUTH:
            value = str(TRUTH[value.casefold()]).lower()
        chosen = choose(f"value of '{self.name}'", value, self.classes)
        return [self.on if name == chosen else self.off for name in self.classes[-len(self.slots) :]]

    def read(self, slots: "Tensor") -> "Tensor":
        """What the slots, [N, slots], say of each example: a class's index, or a value in the user's units. [N]"""
        if self.kind == "linear":
            return self.offset + self.unit * slots[:, 0]
        if self.kind == "factor":
            return (self.unit * slots[:, 0]).exp()
        return slots.argmax(1) if len(self.slots) > 1 else (slots[:, 0] > (self.on + self.off) / 2).long()

    def scores(self, slots: "Tensor") -> "Tensor":
        """[N, slots] → [N, classes], of which `read` takes the highest."""
        from torch.nn import functional as F  # A header holds dials, and is read without torch.

        return slots if len(self.slots) > 1 else F.pad(slots - (self.on + self.off) / 2, (1, 0))

    def probabilities(self, slots: "Tensor") -> "Tensor":
        """[N, slots] → [N, classes]. The dial must have its `odds`."""
        return (self.odds[0] * self.scores(slots) + slots.new_tensor(self.odds[1:])).softmax(1)

    def describe(self, z: float) -> str:
        """A slot's value in the user's units, or as it is where the dial has none."""
        if self.kind == "factor":
            return f"{math.exp(self.unit * z):.2f}x"
        if self.kind == "linear":
            digits = max(0, 1 - math.floor(math.log10(abs(self.unit))))
            return f"{self.offset + self.unit * z:z.{digits}f}{self.suffix}"
        return f"{z:+z.1f}"
