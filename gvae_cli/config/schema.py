"""All the settings of a run, as `config.toml` holds them."""

import re
from pathlib import PurePath
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from gvae_cli.core import Config, Recipe, Settings
from gvae_cli.data.config import DataConfig

BUDGETS = ("steps", "epochs", "minutes")
Beta = Annotated[float, Field(ge=0, lt=1)]


def split_own(name: str) -> tuple[str, str] | None:
    """The file and the class of a backbone that is named as `file.py:Class`."""
    match = re.fullmatch(r"(.+\.py):(\w+)", name)
    return (match[1], match[2]) if match else None


def shareable_name(name: str) -> str:
    return f"{PurePath(own[0]).name}:{own[1]}" if (own := split_own(name)) else name


class TrainConfig(Config):
    steps: PositiveInt | None = None
    """A budget in steps. Give one budget."""
    epochs: PositiveFloat | None = None
    """A budget in passes over the data."""
    minutes: PositiveFloat | None = None
    """A budget in time."""
    patience: float = Field(0.0, ge=0, le=1)
    """After this share of the budget with no better validation loss, the run cools down and ends. 0 never stops it."""
    validate_every: PositiveInt | None = None
    """Steps between validations. By default they take under 5% of the time."""
    norm_batches: int = Field(0, ge=0, le=100)
    """Before each validation but the last, batch-norm statistics are taken afresh from this many training batches."""
    batch_size: int = Field(128, ge=2)
    """Images, or sets, in a step, over all processes."""
    optimiser: Literal["adam", "muon"] = "adam"
    """With `muon`, the backbone's hidden matrices use Muon and all else Adam."""
    lr: PositiveFloat = 3e-3
    """The peak learning rate."""
    betas: tuple[Beta, Beta] = (0.9, 0.99)
    """Adam's."""
    weight_decay: NonNegativeFloat = 0.0
    """For all of the model's parameters."""
    decoupled: bool = True
    """Whether weight decay is AdamW's, or is added to the gradient."""
    warmup: float = Field(0.03, ge=0, le=1)
    """The share of the budget over which the learning rate rises from 0."""
    cooldown: float = Field(0.5, ge=0, le=1)
    """The share of the budget, at the end, over which the learning rate falls to 0."""
    regularisation: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)
    """The KL weight, a factor on all the objective's terms, as `[start, end]`. Below 1, detail is learned sooner."""
    l1: NonNegativeFloat = 0.0
    """The weight of the reconstruction's absolute error, which leaves edges sharper than a likelihood does."""
    histogram: NonNegativeFloat = 0.0
    """The weight of the distance between an image's histogram and its reconstruction's, which blur lengthens."""
    perceptual: NonNegativeFloat = 0.0
    """The weight of the distance between an image's features and its reconstruction's, in a frozen ResNet-18."""
    perceptual_weights: str | None = None
    """A file with the weights of timm's `resnet18.a1_in1k`. By default they come from the Hugging Face hub."""
    clip: NonNegativeFloat = 0.0
    """The largest value of a gradient's entry; 0 for no limit."""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """The type that the backbone trains in."""
    replay: Literal["auto", "graph", "compile", "off"] = "auto"
    """Whether a step runs as a CUDA graph or through `torch.compile`. `auto` is a graph on long enough CUDA runs."""
    log_every: PositiveInt = 50
    """Steps between reports."""
    save_seconds: NonNegativeFloat = 30.0
    """Seconds between saves."""

    @model_validator(mode="after")
    def one_budget(self) -> Self:
        if sum(getattr(self, name) is not None for name in BUDGETS) != 1:
            raise ValueError("give exactly one of steps, epochs and minutes")
        return self


class EditConfig(Config):
    method: Literal["blend", "rendered"] = "blend"
    """Whether an edit adds the decoder's change to the image, or puts the decoder's rendering in its place."""
    strongest: PositiveFloat = 2.5
    """The cap on a blended edit's strength. At 1, the decoder is given just the value that was asked for."""


class Choice(Config):
    """A part's name, beside that part's own settings."""

    model_config = ConfigDict(extra="allow")
    name: str

    @property
    def settings(self) -> Settings:
        return dict(self.model_extra or {})


class RunConfig(Config):
    recipe: Recipe = "fast"
    """As `--recipe`."""
    preset: str
    """As `--preset`. It is picked by the data unless it is given."""
    parent: str | None = None
    """As `--from`."""
    seed: int = Field(0, ge=0, lt=2**63)
    """As `--seed`."""
    latent_dim: int = Field(ge=1, le=4096)
    """As `--latent-dim`."""
    free_latents: int = Field(6, ge=0)
    """How many latents the default `latent_dim` leaves beyond the guided ones."""
    density: int = Field(16, ge=0, le=256)
    """The most Gaussians in the mixture that `sample` draws from. With 0 it draws from the prior."""
    data: DataConfig
    train: TrainConfig
    edit: EditConfig = EditConfig()
    backbone: Choice
    objective: Choice
    guide: dict[str, Settings]
    """Guide name → its settings, in the order of their slots."""

    def plain(self) -> Settings:
        return self.model_dump(mode="json", exclude_none=True)

    def shareable(self) -> Self:
        backbone = self.backbone.model_copy(update={"name": shareable_name(self.backbone.name)})
        weights = self.train.perceptual_weights
        train = self.train.model_copy(update={"perceptual_weights": weights and PurePath(weights).name})
        own = {
            "parent": self.parent and "./parent",
            "data": self.data.shareable(),
            "train": train,
            "backbone": backbone,
        }
        return self.model_copy(update=own)
