"""FactorVAE (Kim and Mnih, 2018)."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from gvae_cli.core import Adversary, Config, DataSpec, Objective, Recipe, Settings, Step, Terms


class FactorConfig(Config):
    gamma: NonNegativeFloat = 5.0
    """The weight of the total correlation."""
    hidden: PositiveInt = 256
    """Units in each of the discriminator's layers."""
    depth: PositiveInt = 3
    """The discriminator's hidden layers."""
    lr: PositiveFloat = 1e-3
    """The discriminator's learning rate."""


def shuffle_each_latent(z: Tensor) -> Tensor:
    """A draw from the product of the marginals: [S, D] → [S, D]."""
    return z.gather(0, torch.rand_like(z).argsort(0))


class Discriminator(Adversary):
    """Tells latents from shuffled ones, so that its log-odds estimate the total correlation."""

    def __init__(self, config: FactorConfig, latent_dim: int) -> None:
        super().__init__()
        self.lr = config.lr
        self.network = nn.Sequential()
        for inputs, outputs in pairwise([latent_dim, *[config.hidden] * config.depth]):
            self.network.extend([nn.Linear(inputs, outputs), nn.LeakyReLU(0.2)])
        self.network.append(nn.Linear(config.hidden, 2))

    def optimiser(self, parameters: Iterable[nn.Parameter], **options: Any) -> torch.optim.Optimizer:
        return torch.optim.Adam(parameters, lr=self.lr, betas=(0.5, 0.9), **options)

    def log_odds(self, z: Tensor) -> Tensor:
        real, shuffled = self.network(z).unbind(1)
        return real - shuffled

    def forward(self, step: Step) -> Terms:
        real, shuffled = self.log_odds(torch.cat([step.z, shuffle_each_latent(step.z)])).chunk(2)
        return {"discriminator": (F.softplus(-real) + F.softplus(shuffled)).mean() / 2}


class FactorVae(Objective):
    """FactorVAE: a discriminator's estimate of the total correlation is penalised."""

    config_class = FactorConfig

    def __init__(self, config: FactorConfig, data: DataSpec, latent_dim: int) -> None:
        super().__init__(config, data, latent_dim)
        self.discriminator = Discriminator(config, latent_dim)

    @classmethod
    def defaults(cls, recipe: Recipe, data: DataSpec) -> Settings:
        return {"hidden": 1000, "depth": 6, "lr": 1e-4} if recipe == "paper" else {}

    def losses(self, step: Step) -> Terms:
        if not self.training:
            return {"kl": step.kl()}
        estimate = self.discriminator.log_odds(step.z).mean() / self.data.set_size
        return {"kl": step.kl(), "total_correlation": self.config.gamma * estimate}
