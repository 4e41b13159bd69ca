"""The supervised guide's settings."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, field_validator

from gvae_cli.core import Config


class SupervisedConfig(Config):
    weight: NonNegativeFloat = 10.0
    """The weight of excitation."""
    head: Literal["linear", "mlp"] = "linear"
    gain: PositiveFloat = 3.0
    """The linear head's logit for each unit of a latent."""
    balance: bool = True
    """Whether each class counts equally, however rare it is."""
    inhibition: Literal["none", "reversed", "confusion"] = "confusion"
    inhibition_weight: NonNegativeFloat = 10.0

    @field_validator("inhibition", mode="before")
    @classmethod
    def switched_off(cls, value: object) -> object:
        return "none" if value in (False, "off") else value
