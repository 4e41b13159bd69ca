"""Which data to use, and how it is turned into tensors."""

import re
from pathlib import PurePath
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from gvae_cli.core import Config, Words

MAX_SIDE = 512


def _size(value: object) -> object:
    if not isinstance(value, str | int):
        return value
    if not (match := re.fullmatch(r"(\d+)(?:\s*[xX×]\s*(\d+))?", str(value).strip())):
        raise ValueError("give one number, or height x width as in 48x64")
    return (int(match[1]), int(match[2] or match[1]))


Side = Annotated[int, Field(ge=4, le=MAX_SIDE)]
Size = Annotated[tuple[Side, Side], BeforeValidator(_size)]


class Augment(Config):
    """Random changes to training images. Each is the largest that is drawn."""

    shift: NonNegativeFloat = 0
    """In pixels."""
    rotation: NonNegativeFloat = 0
    """In degrees."""
    scale: NonNegativeFloat = 0
    """In log-scale."""
    shear: NonNegativeFloat = 0
    bend: NonNegativeFloat = 0
    """A smooth elastic distortion, in pixels."""
    mirror: bool = False
    dilate: bool = False
    """Thicken the ink of half the images."""
    binarise: bool = False
    """Draw each pixel as 0 or 1."""


class DataConfig(Config):
    source: str = Field("shapes", min_length=1)
    array: str | None = None
    """Which array of an .npz holds the examples."""
    labels: str | None = None
    key: str | None = None
    """Which column of the labels names the images."""
    attrs: Words = ()
    types: dict[str, Literal["binary", "categorical", "continuous"]] = Field(default_factory=dict)
    group: str | None = None
    classes: Words = ()
    image_size: Size | None = None
    test_share: float = Field(0.1, gt=0, lt=1)
    hold_out_classes: bool = False
    """Hold out whole classes, not images, when there are at least eight."""
    protocol: Literal["vinyals", "lake", "minimal1", "minimal2", "learn2learn"] = "vinyals"
    """How Omniglot is split."""
    neighbours: PositiveInt = 1
    """Sets come in runs of this many classes that are near in name, such as one alphabet's."""
    split_seed: NonNegativeInt = 0
    holdout: Literal["test", "validation"] = "test"
    """With `validation`, part of the training split stands in for the test split, which goes unused."""
    augment: Augment = Augment()

    def shareable(self) -> Self:
        """The same settings with each local path cut down to its last part."""
        paths = {key: PurePath(value) for key in ("source", "labels") if (value := getattr(self, key))}
        return self.model_copy(update={key: f"./{path.name}" for key, path in paths.items() if path.is_absolute()})


class Preprocess(Config):
    """How an image file or array becomes the model's input. A checkpoint keeps it."""

    shape: tuple[int, ...]
    crop: bool = False
    """Whether image files are cut to their central square before resizing."""
    invert: bool = False
    """Whether image files are dark on light, while the model sees ink as 1."""
    low: tuple[float, ...] = (0.0,)
    high: tuple[float, ...] = (65535.0,)
    """The values that map to 0 and 1 in arrays and in images of more than 8 bits; vectors have one a feature."""
    arrays: bool = False
    """Whether `low` and `high` were measured on arrays."""
