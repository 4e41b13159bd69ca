"""Frozen descriptions: the base of every config, and what parts know about the data."""

import math
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict

Recipe = Literal["fast", "paper"]
Settings = dict[str, Any]
"""Nested settings, as a TOML file holds them."""
Results = dict[str, Any]
"""Nested measurements, as a JSON file holds them."""


def as_words(value: Any) -> Any:
    if isinstance(value, str | int):
        return tuple(word.strip() for word in str(value).split(",") if word.strip())
    return tuple(str(word) for word in value) if isinstance(value, list) else value


Words = Annotated[tuple[str, ...], BeforeValidator(as_words)]
"""A list of names, which users may also type as `a,b,c`."""


class Config(BaseModel):
    """Validated, immutable settings. An unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Attribute(Config):
    """One labelled property of the images, described from the training split.

    Labels travel as floats: a class's index in `classes`, or the attribute's own value; NaN is unlabelled.
    """

    name: str
    kind: Literal["binary", "categorical", "continuous"]
    classes: tuple[str, ...] = ()
    counts: tuple[int, ...] = ()
    labelled: int = 0
    mean: float = 0.0
    std: float = 1.0
    span: tuple[float, float] | None = None
    """The least and the greatest value of a continuous attribute."""
    unit: str = ""
    """What its table wrote beside the numbers, such as `kg`."""
    answers: tuple[str, ...] = ()
    """How its table spelled the classes `false` and `true`."""


class DataSpec(Config):
    """What a part is told about the data."""

    shape: tuple[int, ...]
    """One example: (channels, height, width), or (features,)."""
    size: int
    """The number of training examples."""
    attributes: tuple[Attribute, ...] = ()
    set_size: int = 1
    """How many examples of one class make a training set, as the backbone asks."""
    turns: int = 1
    """How many classes each class becomes by quarter-turns and mirroring, when batches hold sets."""
    signal: tuple[int, int] | None = None
    """The start and the stop of a vector's values that make a curve, and share one scale."""
    words: tuple[tuple[int, int], ...] = ()
    """The same for each column of words, in which one value is 1 and the others 0."""
    gaps: bool = False
    """Whether some values of the vectors are missing, and so are NaN."""

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    @property
    def values(self) -> int:
        """The number of values in one example."""
        return math.prod(self.shape)
