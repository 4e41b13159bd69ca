"""The unsupervised guide's settings."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from gvae_cli.core import POSES, Config, Words, did_you_mean


class Units(Config):
    """What one unit of each pose latent means."""

    rotation: PositiveFloat = 0.25
    """One latent unit of rotation, in radians."""
    scale: PositiveFloat = 0.1
    """One latent unit of scale, as a logarithm."""
    x: PositiveFloat = 0.1
    """One latent unit to the right, in half-widths."""
    y: PositiveFloat = 0.1
    """One latent unit downwards, in half-widths."""
    shear: PositiveFloat = 0.2
    """One latent unit of shear."""


class PcaConfig(Config):
    deform: Words = ("rotation", "scale")
    """The poses: any of `rotation`, `scale`, `x`, `y` and `shear`; or `none`."""
    units: Units = Units()
    latents: NonNegativeInt = 0
    """How many latents a learned linear layer maps to the poses. With 0, each pose is one latent, and has a dial."""
    template: Literal["linear", "logistic"] = "logistic"
    """`linear` is Eq. 3; `logistic` adds a mean image and squashes the sum into 0..1."""
    start: Literal["flat", "blob"] = "flat"
    """The logistic template before training. A centred blob gives a small object's shifts a gradient."""
    shrink: PositiveInt = 1
    """The images are fitted at 1/`shrink` of their size. Under `fast`, that is at most 40 pixels."""
    weight: NonNegativeFloat = 1.0
    """The weight of Eq. 3's fit."""
    anchored: float = Field(0.5, ge=0, lt=1)
    """The share of each batch that is fitted by the mean image alone, which ties every pose to one upright."""
    orthogonality: NonNegativeFloat = 1.0
    """The weight of Eq. 3's orthogonality term."""
    unit_norm: NonNegativeFloat = 0.0
    """The weight that holds the basis at unit length."""
    equivariance: NonNegativeFloat = 20.0
    """The weight that makes a known warp move the pose latents by just that much."""
    warped: float = Field(0.25, gt=0, le=0.5)
    """The share of each batch given to warped copies, for the equivariance term."""
    reach: PositiveFloat = 2.0
    """The largest warp of a copy, in units."""
    contrast: NonNegativeFloat = 0.0
    """The weight that makes each warped copy pick out its original. It needs a pose, and copies half a batch."""
    contrast_from: PositiveInt = 12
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
