"""A VAE for rows of a table and for signals."""

import math
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from gvae_cli.core import (
    Backbone,
    BackboneConfig,
    DataSpec,
    GaussianHead,
    Posterior,
    Recipe,
    Reconstruction,
    Settings,
    Step,
    Terms,
    UserError,
)
from gvae_cli.core.gaps import Standardiser, filled
from gvae_cli.core.layers import perceptron


class FeatureConfig(BackboneConfig):
    hidden: PositiveInt = 128
    """Units in each hidden layer."""
    depth: PositiveInt = 2
    """Hidden layers on each side of the latents."""
    hide: Annotated[float, Field(ge=0, lt=1)] = 0.5
    """The largest share of an example's features that training hides from the encoder, which so learns to bear gaps."""
    noise: Annotated[float, Field(ge=0)] = 0.0
    """The noise that training adds to the encoder's input, in standard deviations."""
    least_sigma: PositiveFloat = 0.1
    """The likelihood's standard deviation is learned for each feature, down to this share of the feature's own."""


class Estimate(Reconstruction):
    """Features have no bounds, so `logits` holds the values themselves."""

    @property
    def image(self) -> Tensor:
        return self.logits


class FeatureVae(Backbone):
    """A VAE for tables of features, with words and gaps, and for spectra.

    A linear path stands beside the MLP on each side, and so a hundred rows are enough.
    """

    config_class = FeatureConfig
    takes_vectors = takes_gaps = True
    feature: Tensor
    """The feature that each value belongs to. A column of words has a value for each."""
    is_number: Tensor

    def __init__(self, config: FeatureConfig, data: DataSpec, latent_dim: int) -> None:
        super().__init__(config, data, latent_dim)
        if data.is_image:
            raise UserError("This backbone takes tables and signals, but the data holds images. Use conv-vae.")
        self.standardiser = Standardiser(data)
        self.encoder = nn.Sequential(*perceptron(2 * data.values, config.hidden, config.depth))
        self.head = GaussianHead(config.hidden + data.values, latent_dim)
        self.curved = nn.Sequential(
            *perceptron(latent_dim, config.hidden, config.depth), nn.Linear(config.hidden, data.values)
        )
        self.straight = nn.Linear(latent_dim, data.values, bias=False)
        self.log_sigma = nn.Parameter(torch.zeros(data.values))
        feature, is_number = torch.arange(data.values), torch.ones(data.values, dtype=torch.bool)
        for start, stop in data.words:
            feature[start:stop], is_number[start:stop] = start, False
        self.register_buffer("feature", feature, persistent=False)
        self.register_buffer("is_number", is_number, persistent=False)

    @classmethod
    def run_defaults(cls, recipe: Recipe, data: DataSpec) -> Settings:
        return {"train": {"precision": "fp32"}}

    def start_from(self, examples: Tensor) -> None:
        self.standardiser.fit(examples)

    def encode(self, x: Tensor) -> Posterior:
        x = x[:, 0]
        if self.training:
            share = self.config.hide * (2 * torch.rand_like(x[:, :1]) - 1)  # Half of the examples stay whole.
            x = x + self.config.noise * self.standardiser.spread * self.is_number * torch.randn_like(x)
            x = x.masked_fill(torch.rand_like(x)[:, self.feature] < share, torch.nan)
        given = self.standardiser(x)
        return Posterior(*self.head(torch.cat([self.encoder(given), given[:, : self.data.values]], dim=1)))

    def decode(self, z: Tensor) -> Tensor:
        """Each number's mean, and each word's probability."""
        h = (self.curved(z) + self.straight(z)).float()
        x = self.standardiser.centre + self.standardiser.spread * h
        for start, stop in self.data.words:
            x = torch.cat([x[:, :start], h[:, start:stop].softmax(1), x[:, stop:]], dim=1)
        return x

    def generate(self, z: Tensor) -> Tensor:
        """With each number's own scatter, within its range, and a word drawn for each. A signal stays smooth."""
        x = self.decode(z)
        drawn = (x + self.sigma() * torch.randn_like(x)).clamp(0, 1)
        if self.data.signal:
            drawn[:, slice(*self.data.signal)] = x[:, slice(*self.data.signal)]
        for start, stop in self.data.words:
            drawn[:, start:stop] = torch.distributions.OneHotCategorical(x[:, start:stop]).sample()
        return drawn

    def reconstruct(self, step: Step) -> Reconstruction:
        made = self.decode(step.z)
        return Estimate(made, filled(step.batch.x[:, 0], made))

    def sigma(self) -> Tensor:
        log_sigma: Tensor = self.log_sigma
        if self.data.signal:
            start, stop = self.data.signal
            log_sigma = torch.cat([log_sigma[:start], log_sigma[start].expand(stop - start), log_sigma[stop:]])
        return self.standardiser.spread * (self.config.least_sigma + log_sigma.exp() / 2)

    def losses(self, step: Step) -> Terms:
        """The first term of Eq. 1, negated, over the values that are there."""
        made, sigma = step.reconstruction if step.networks else self.reconstruct(step), self.sigma()
        numbers = ((made.image - made.target) / sigma).square() / 2 + sigma.log() + math.log(2 * math.pi) / 2
        words = -made.target * made.image.clamp(min=1e-9).log()
        surprise = numbers.where(self.is_number, words) * ~step.batch.x[:, 0].isnan()
        return {"reconstruction": surprise.sum() / len(surprise)}
