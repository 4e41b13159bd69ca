"""The unsupervised guide's settings."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from gvae_cli.core import POSES, Config, Words, did_you_mean


class Units(Config):
    """What one unit of each pose latent means: radians, log-scale, half-widths, shear."""

    rotation: PositiveFloat = 0.25
    scale: PositiveFloat = 0.1
    x: PositiveFloat = 0.1
    y: PositiveFloat = 0.1
    shear: PositiveFloat = 0.2


class PcaConfig(Config):
    deform: Words = ("rotation", "scale")
    units: Units = Units()
    latents: NonNegativeInt = 0
    """How many latents a learned linear layer maps to the poses. With 0, each pose is one latent, and has a dial."""
    template: Literal["linear", "logistic"] = "logistic"
    """`linear` is Eq. 3; `logistic` adds a mean image and squashes the sum into 0..1."""
    shrink: PositiveInt = 1
    """The images are fitted at 1/shrink of their size."""
    weight: NonNegativeFloat = 1.0
    anchored: float = Field(0.5, ge=0, lt=1)
    """The share of each batch that is fitted by the mean image alone, which ties every pose to one upright."""
    orthogonality: NonNegativeFloat = 1.0
    unit_norm: NonNegativeFloat = 0.0
    equivariance: NonNegativeFloat = 20.0
    warped: float = Field(0.25, gt=0, le=0.5)
    """The share of each batch given to warped copies, for the equivariance term."""
    reach: PositiveFloat = 2.0
    """The largest warp of a copy, in units."""
    contrast: NonNegativeFloat = 0.0
    """The weight that makes the content of each warped copy pick out its original from the batch."""
    contrast_from: PositiveInt = 16
    """The fewest content latents that get it. With fewer, reconstruction needs them all."""
    alignment: NonNegativeFloat = 0.0
    """The weight that pulls a sprite's latents to the pose and content found by aligning it."""

    @field_validator("deform")
    @classmethod
    def known_poses(cls, deform: tuple[str, ...]) -> tuple[str, ...]:
        if deform == ("none",):
            return ()
        for name in deform:
            if name not in POSES:
                raise did_you_mean("deformation", name, [*POSES, "none (alone)"])
        return tuple(dict.fromkeys(deform))
