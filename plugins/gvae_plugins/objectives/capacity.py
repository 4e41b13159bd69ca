"""β-VAE with controlled capacity (Burgess et al., 2018)."""

from pydantic import Field, NonNegativeFloat

from gvae_cli.core import Config, Objective, Step, Terms


class CapacityConfig(Config):
    gamma: NonNegativeFloat = 100.0
    """The weight of the KL's distance from its target, C."""
    capacity: NonNegativeFloat = 25.0
    """The final C, in nats."""
    ramp: float = Field(0.8, gt=0, le=1)
    """The share of the budget over which C rises from 0."""


class Capacity(Objective):
    """Controlled capacity: the KL is held at a target that rises during training."""

    config_class = CapacityConfig

    def losses(self, step: Step) -> Terms:
        """γ |KL − C|"""
        target = self.config.capacity * (step.progress / self.config.ramp).clamp(max=1)
        return {"capacity": self.config.gamma * (step.kl() - target).abs()}
