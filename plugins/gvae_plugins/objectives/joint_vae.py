"""JointVAE (Dupont, 2018)."""

import math

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from gvae_cli.core import Config, DataSpec, Dial, Objective, Posterior, Step, Terms

GAIN = 3.0
"""The category's logit for each unit of a latent."""
IDLE_LOGVAR = -3.0
"""The logits have no use for a variance, but code that samples a posterior reads one, so it is held small."""


class JointConfig(Config):
    categories: int = Field(10, ge=3, le=256)
    """It takes this many of the last latents, as a dial called `category`."""
    temperature: PositiveFloat = 0.67
    """Of the Gumbel-softmax."""
    gamma: NonNegativeFloat = 30.0
    """The weight of each KL's distance from its target, C."""
    capacity: NonNegativeFloat = 5.0
    """The final C of each kind of latent, in nats. The category's stops at the most that it can hold."""
    ramp: float = Field(0.5, gt=0, le=1)
    """The share of the budget over which C rises from 0."""


class JointVae(Objective):
    """JointVAE: Gaussian latents and one category, each held at a rising capacity.

    The means of the last latents are the category's logits, so any backbone will do.
    """

    config_class = JointConfig

    @classmethod
    def claim(cls, config: JointConfig, data: DataSpec) -> int:
        return config.categories

    @property
    def continuous(self) -> int:
        return self.latent_dim - self.config.categories

    def dials(self) -> list[Dial]:
        classes = tuple(str(number + 1) for number in range(self.config.categories))
        slots = tuple(range(self.continuous, self.latent_dim))
        return [Dial(name="category", kind="choice", slots=slots, classes=classes)]

    def logits(self, z: Tensor) -> Tensor:
        return GAIN * z[:, self.continuous :]

    def draw(self, posterior: Posterior) -> Tensor:
        """The category is relaxed in training only, so that the held-out bound is a true one."""
        category = F.gumbel_softmax(self.logits(posterior.mean), self.config.temperature, hard=not self.training)
        return torch.cat([posterior.sample()[:, : self.continuous], category], dim=1)

    def decodable(self, z: Tensor) -> Tensor:
        category = F.one_hot(self.logits(z).argmax(1), self.config.categories)
        return torch.cat([z[:, : self.continuous], category.to(z.dtype)], dim=1)

    def divergences(self, step: Step) -> tuple[Tensor, Tensor]:
        """Of the Gaussians from N(0, I), and of the category from the uniform, in nats an image."""
        log_q = self.logits(step.posterior.mean).log_softmax(1)
        discrete = (log_q.exp() * log_q).sum(1).mean() + math.log(self.config.categories)
        continuous = step.posterior.kl()[:, : self.continuous].sum(1).mean()
        return continuous / self.data.set_size, discrete / self.data.set_size

    def kl(self, step: Step) -> Tensor:
        return torch.add(*self.divergences(step))

    def losses(self, step: Step) -> Terms:
        """γ |KL_z − C_z| + γ |KL_c − C_c|"""
        config, (continuous, discrete) = self.config, self.divergences(step)
        target = config.capacity * (step.progress / config.ramp).clamp(max=1)
        most = math.log(config.categories) / self.data.set_size
        return {
            "capacity": config.gamma * (continuous - target).abs(),
            "category_capacity": config.gamma * (discrete - target.clamp(max=most)).abs(),
            "idle_variance": (step.posterior.logvar[:, self.continuous :] - IDLE_LOGVAR).square().mean(),
        }
