"""Which data to use, and how it is turned into tensors."""

import re
from itertools import accumulate
from pathlib import PurePath
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    TypeAdapter,
    ValidationError,
)

from gvae_cli.core import Config, Words

MAX_SIDE = 512
DARKEST = 1 / 16
"""How little of a range an image in other units fills."""
NAMED = {
    "shapes": "737,280 squares, ovals and hearts with known factors; generated",
    "glyphs": "600 stroke characters, 20 drawings each; generated",
    "mnist": "70,000 handwritten digits",
    "morphomnist": "digits redrawn to a correlated thickness and intensity; put in place by hand",
    "cifar10": "60,000 colour photographs in ten classes",
    "celeba": "202,599 faces with 40 attributes; put in place by hand",
    "dsprites": "DeepMind's sprites with known factors",
    "omniglot": "1,623 handwritten characters, 20 drawings each",
}


def _size(value: object) -> object:
    if not isinstance(value, str | int):
        return value
    if not (match := re.fullmatch(r"(\d+)(?:\s*[xX×]\s*(\d+))?", str(value).strip())):
        raise ValueError("give one number, or height x width as in 48x64")
    return (int(match[1]), int(match[2] or match[1]))


def _checked(value: object) -> object:
    if str(value).strip().casefold() == "auto":
        return "auto"
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise ValueError("give true, false or auto") from None


def _paths(value: object) -> object:
    if isinstance(value, str | PurePath):
        return (str(value),)
    return (
        tuple(str(each) if isinstance(each, PurePath) else each for each in value)
        if isinstance(value, list | tuple)
        else value
    )


def _rising(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError("give the lower value first")
    return pair


Paths = Annotated[tuple[str, ...], BeforeValidator(_paths)]
Side = Annotated[int, Field(ge=4, le=MAX_SIDE)]
Size = Annotated[tuple[Side, Side], BeforeValidator(_size)]
Length = Annotated[int, Field(ge=4)]
CropSize = Annotated[tuple[Length, Length], BeforeValidator(_size)]
Checked = Annotated[bool | Literal["auto"], BeforeValidator(_checked)]


class Augment(Config):
    """Random changes to training images."""

    shift: NonNegativeFloat = 0
    """The largest random shift, in pixels."""
    nudge: int = Field(0, ge=0, le=MAX_SIDE)
    """The largest random shift by whole pixels, which blurs nothing."""
    rotation: NonNegativeFloat = 0
    """The largest random rotation, in degrees."""
    scale: NonNegativeFloat = 0
    """The largest random zoom, as a logarithm."""
    shear: NonNegativeFloat = 0
    """The largest random shear."""
    bend: NonNegativeFloat = 0
    """The largest smooth elastic distortion, in pixels."""
    mirror: Checked = False
    """Whether half the images are mirrored left to right. `auto` is yes if the validation images show it harmless."""
    flip: Checked = False
    """The same, for top to bottom."""
    turn: Checked = False
    """The same, for a random number of quarter-turns. The images must be square."""
    dilate: bool = False
    """Whether the ink of half the images is thickened."""
    binarise: bool = False
    """Whether each pixel is drawn as 0 or 1."""

    @property
    def symmetries(self) -> int:
        """How many images each becomes by mirroring and turning."""
        mirrors = bool(self.mirror) + bool(self.flip)
        return 4 * 2 ** min(mirrors, 1) if self.turn else 2**mirrors


class DataConfig(Config):
    source: str = Field("shapes", min_length=1)
    """As `--data`."""
    array: str | None = None
    """Which array of an `.npz` holds the examples."""
    labels: Paths = ()
    """As `--labels`: one table, or a list of them."""
    key: str | None = None
    """Which column of the labels names the images. `""` joins an array's rows in order."""
    attrs: Words = ()
    """As `--attrs`."""
    ignore: Words = ()
    """Columns of a table of features that are to be left out."""
    scale: Literal["auto", "shared", "each"] = "auto"
    """Whether the values of a vector share one scale, as a spectrum's do. `auto` goes by their names and smoothness."""
    channels: PositiveInt | None = None
    """How many channels the images of an array have, where its shape could be a volume's."""
    types: dict[str, Literal["binary", "categorical", "continuous"]] = Field(default_factory=dict)
    """As `--type`: a table of column → kind."""
    group: str | None = None
    """As `--group`."""
    classes: Words = ()
    """As `--classes`."""
    class_folders: NonNegativeInt = 1
    """How many levels of folders name an image's class. 0 is all of them."""
    companions: Literal["refuse", "skip", "keep"] = "refuse"
    """What to do with masks and other files that are named after an image."""
    outliers: Literal["skip", "keep"] = "skip"
    """Whether a label that lies far from all the others is left out."""
    split_column: str | None = None
    """As `--split-column`. By default it is found by the words train, val and test; `""` is none."""
    test_values: Words = ()
    """The values of that column that are held out, as `--split-column site=B,C` gives them."""
    values: Annotated[tuple[float, float], AfterValidator(_rising)] | None = None
    """The pixel values that mean black and white, as `[low, high]`. By default they are measured."""
    crop: CropSize | None = None
    """As `--crop`."""
    image_size: Size | None = None
    """As `--image-size`."""
    test_share: float = Field(0.1, gt=0, lt=1)
    """The share that is held out for testing, if the data has no test split."""
    validation_share: float = Field(0.1, ge=0, lt=1)
    """The share of the training split that is kept for validation, if the data has no such split. 0 turns it off."""
    validation_limit: int = Field(500, ge=2)
    """About the most images that are kept for validation, and the most that are measured while training."""
    hold_out_classes: bool = False
    """Whether whole classes are held out, and not images, when there are at least eight."""
    protocol: Literal["vinyals", "lake", "minimal1", "minimal2", "learn2learn"] = "vinyals"
    """How Omniglot is split."""
    neighbours: PositiveInt = 1
    """Sets come in runs of this many classes that are near in name, such as one alphabet's."""
    split_seed: NonNegativeInt = 0
    """The seed of the test and validation splits."""
    split_version: Literal[1, 2] = 2
    """1 draws the splits as gvae 0.1.0 did."""
    holdout: Literal["test", "validation"] = "test"
    """The split that is scored. With `validation`, it is as large as a test split, and the test split goes unused."""
    augment: Augment = Augment()

    def for_reading(self) -> Self:
        """Without the settings that only batches use."""
        return self.model_copy(update={"augment": Augment(), "neighbours": 1})

    def shareable(self) -> Self:
        """The same settings with each local path cut down to its last part."""

        def cut(path: str) -> str:
            return f"./{PurePath(path).name}" if PurePath(path).is_absolute() else path

        return self.model_copy(update={"source": cut(self.source), "labels": tuple(map(cut, self.labels))})


class Feature(Config):
    """A column of a table of features."""

    name: str
    classes: tuple[str, ...] = ()
    unit: str = ""
    decimals: int = 0
    """How many digits follow the point."""


class Preprocess(Config):
    """How an image file or array becomes the model's input. A checkpoint keeps it."""

    shape: tuple[int, ...]
    crop: bool | tuple[int, int] = False
    """The central part that images are cut to before resizing: its height and width, or true for the largest square."""
    frame: int | None = None
    """The longer side of the image files that a crop was cut from, if they were about alike."""
    invert: bool = False
    """Whether image files are dark on light, while the model sees ink as 1."""
    level: bool = False
    """Whether they are drawings, whose paper is made blank and whose ink full."""
    low: tuple[float, ...] = (0.0,)
    high: tuple[float, ...] = (65535.0,)
    """The values that map to 0 and 1; one for each value of a vector, or channel of a stack. See `ranges.range_for`."""
    arrays: bool = False
    """Whether `low` and `high` were measured on arrays."""
    fixed: bool = False
    """Whether the user gave them, so that values beyond them are clipped, and not refused; or in a table, kept."""
    darkest: float = DARKEST
    """An input that fills less of the range than this is taken to be in other units."""
    features: tuple[Feature, ...] = ()
    """The columns, if the model was trained on a table."""
    key: str | None = None
    """The heading of that table's ids."""
    signal: tuple[int, int] | None = None
    """As in `DataSpec`."""

    @property
    def words(self) -> tuple[tuple[int, int], ...]:
        """As in `DataSpec`."""
        stops = accumulate(max(1, len(each.classes)) for each in self.features)
        pairs = zip(self.features, stops, strict=True)
        return tuple((stop - len(each.classes), stop) for each, stop in pairs if each.classes)

    @property
    def noun(self) -> str:
        """What messages call an example."""
        return "image" if len(self.shape) == 3 else "row"


class Fingerprint(Config):
    """Three hashes of a whole data set. They say nothing of any one example."""

    examples: str
    split: str
    labels: str
