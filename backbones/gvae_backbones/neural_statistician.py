"""The Neural Statistician (Edwards and Storkey, 2017): a context c for each set, a private z for each image."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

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
from gvae_cli.core.layers import Grid, last_doubling

HIDDEN = 256


class StatisticianConfig(BackboneConfig):
    network: Literal["small", "paper"] = "small"
    """Ours, or the published one, which takes 28 pixels."""
    set_size: int = Field(2, ge=2)
    """Images in a training set."""
    width: PositiveInt = 32
    """Channels in the small encoder's first stage."""
    private_dim: PositiveInt = 16
    """Each image's own latents."""
    set_dropout: float = Field(0.0, ge=0, lt=1)
    """The chance that a member other than the first is left out of a set's pooling."""
    decoded: float = Field(0.25, gt=0, le=1)
    """The share of a training batch that is decoded: an unbiased estimate of the bound, for less work."""
    sphere: bool = True
    """Whether all contexts share one variance and one length, so that KL ranks them by angle."""

    @property
    def members(self) -> int:
        return self.set_size


def gaussian_kl(q: Posterior, p: Posterior) -> Tensor:
    """KL(q ‖ p), summed over everything."""
    return 0.5 * (p.logvar - q.logvar + (q.logvar.exp() + (q.mean - p.mean).square()) / p.logvar.exp() - 1).sum()


@dataclass
class SetReconstruction(Reconstruction):
    private_kl: Tensor
    """Of the decoded images' private latents, summed."""


class NeuralStatistician(Backbone):
    """Models sets of one class; its context is what few-shot classification compares."""

    config_class = StatisticianConfig
    data_defaults: ClassVar[Settings] = {"hold_out_classes": True, "test_share": 0.25, "class_folders": 0}

    def __init__(self, config: StatisticianConfig, data: DataSpec, latent_dim: int) -> None:
        super().__init__(config, data, latent_dim)
        paper, private = config.network == "paper", config.private_dim
        if paper and data.shape[1:] != (28, 28):
            raise UserError("The paper's Neural Statistician takes 28x28 images. Pass --image-size 28.")
        self.shared, features = paper_encoder(data) if paper else small_encoder(data, config.width)
        self.member = dense(features, HIDDEN)
        self.statistic = nn.Sequential(dense(HIDDEN + 1, HIDDEN), dense(HIDDEN, HIDDEN)) if paper else None
        self.context_head = GaussianHead(HIDDEN, latent_dim)
        self.shared_logvar = nn.Parameter(torch.tensor(-1.0)) if config.sphere else None
        self.inference = Conditional(features + latent_dim, private, deep=paper)
        self.private_prior = Conditional(latent_dim, private, deep=paper)
        self.observation = (paper_decoder if paper else small_decoder)(data, private + latent_dim)

    @classmethod
    def defaults(cls, recipe: Recipe, data: DataSpec) -> Settings:
        paper = {"network": "paper", "set_size": 5, "set_dropout": 0.5, "decoded": 1, "sphere": False}
        return paper if recipe == "paper" else {}

    @classmethod
    def run_defaults(cls, recipe: Recipe, data: DataSpec) -> Settings:
        if recipe == "paper":
            train = {"epochs": 300, "batch_size": 16, "lr": 1e-3, "clip": 0.5}
            return {"latent_dim": 512, "train": train, "data": {"augment": {"dilate": True, "binarise": True}}}
        jitter = {"shift": 2, "rotation": 10, "scale": 0.12, "shear": 0.15, "bend": 1.2}
        train = {"steps": 11_000, "batch_size": 96, "weight_decay": 0.05, "cooldown": 0.7}
        return {"latent_dim": 64, "train": train, "data": {"augment": jitter, "neighbours": 6}}

    def embed(self, x: Tensor) -> Tensor:
        return self.member(self.shared(x))

    def pool(self, embedded: Tensor) -> Posterior:
        """q(c | D): [S, K, HIDDEN] → [S, D]"""
        kept = torch.ones_like(embedded[..., :1])
        if self.training and self.config.set_dropout:
            kept[:, 1:].bernoulli_(1 - self.config.set_dropout)
        count = kept.sum(1)
        pooled = (kept * embedded).sum(1) / count
        if self.statistic is not None:
            pooled = self.statistic(torch.cat([pooled, count], dim=1))
        mean, logvar = self.context_head(pooled)
        if self.shared_logvar is None:
            return Posterior(mean, logvar)
        return Posterior(F.normalize(mean) * math.sqrt(self.latent_dim), self.shared_logvar.expand_as(mean))

    def encode(self, x: Tensor) -> Posterior:
        sets = x.shape[:2]
        features = self.shared(x.flatten(0, 1))
        embedded = self.member(features)
        context, alone = self.pool(embedded.unflatten(0, sets)), self.pool(embedded[:, None])
        members = Posterior(alone.mean.unflatten(0, sets), alone.logvar.unflatten(0, sets))
        return Posterior(context.mean, context.logvar, members, features.unflatten(0, sets))

    def reconstruct(self, step: Step) -> SetReconstruction:
        assert step.posterior.features is not None
        sets, members = step.batch.x.shape[:2]
        if self.training:
            sets = max(2, round(sets * self.config.decoded))
        x, features = step.batch.x[:sets].flatten(0, 1), step.posterior.features[:sets].flatten(0, 1)
        context = step.z[:sets, None].expand(-1, members, -1).flatten(0, 1)
        private = self.inference(torch.cat([features, context], dim=1))
        logits = self.observation(torch.cat([private.sample(), context], dim=1)).float()
        return SetReconstruction(logits, x, gaussian_kl(private, self.private_prior(context)))

    def losses(self, step: Step) -> Terms:
        """−R and L of the bound R − C − L, for each image. C is the objective's."""
        made = step.reconstruction if step.networks else self.reconstruct(step)
        assert isinstance(made, SetReconstruction)
        error = F.binary_cross_entropy_with_logits(made.logits, made.target, reduction="sum")
        return {"reconstruction": error / len(made.target), "private_kl": made.private_kl / len(made.target)}

    def decode(self, z: Tensor) -> Tensor:
        return self.observation(torch.cat([self.private_prior(z).mean, z], dim=1)).float().sigmoid()

    def generate(self, z: Tensor) -> Tensor:
        return self.observation(torch.cat([self.private_prior(z).sample(), z], dim=1)).float().sigmoid()


def dense(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ELU())


def block(convolution: nn.Conv2d | nn.ConvTranspose2d, activation: type[nn.ELU | nn.ReLU]) -> list[nn.Module]:
    return [convolution, nn.BatchNorm2d(convolution.out_channels), activation(inplace=True)]


class Conditional(nn.Module):
    """q(z | x, c) or p(z | c). One linear layer on joined inputs is the sum of a projection of each."""

    def __init__(self, inputs: int, private_dim: int, deep: bool) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Linear(inputs, HIDDEN), nn.ELU()) if deep else dense(inputs, HIDDEN)
        self.residual = nn.Sequential(*(dense(HIDDEN, HIDDEN) for _ in range(3))) if deep else None
        self.head = GaussianHead(HIDDEN, private_dim, start_logvar=-1)

    def forward(self, inputs: Tensor) -> Posterior:
        h = self.project(inputs)
        return Posterior(*self.head(h if self.residual is None else h + self.residual(h)))


def small_encoder(data: DataSpec, width: int) -> tuple[nn.Module, int]:
    """Stages of two convolutions, each halving the image, until it is at most 4 wide."""
    channels, rows, columns = data.shape
    network = nn.Sequential()
    for stage in range(max(2, math.ceil(math.log2(max(rows, columns) / 4)))):
        wide, kernel = width << min(stage, 2), 3 if stage else 5
        network.extend(block(nn.Conv2d(channels, wide, kernel, 2, kernel // 2, bias=False), nn.ReLU))
        network.extend(block(nn.Conv2d(wide, wide, 3, padding=1, bias=False), nn.ReLU))
        channels, rows, columns = wide, math.ceil(rows / 2), math.ceil(columns / 2)
    return network.append(nn.Flatten()), channels * rows * columns


def small_decoder(data: DataSpec, inputs: int) -> nn.Module:
    rows, columns = (math.ceil(side / 4) for side in data.shape[1:])
    return nn.Sequential(
        *(nn.Linear(inputs, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, 48 * rows * columns), nn.SiLU(), Grid(rows, columns)),
        *(nn.ConvTranspose2d(48, 32, 4, 2, 1, bias=False), nn.SiLU()),
        last_doubling(32, data.shape),
    )


def paper_encoder(data: DataSpec) -> tuple[nn.Module, int]:
    network = nn.Sequential()
    for depth, (narrow, wide) in enumerate(pairwise([data.shape[0], *[64] * 3, *[128] * 3, *[256] * 3]), 1):
        network.extend(block(nn.Conv2d(narrow, wide, 3, 1 if depth % 3 else 2, 1, bias=False), nn.ELU))
    return network.append(nn.Flatten()), 256 * 4 * 4


def paper_decoder(data: DataSpec, inputs: int) -> nn.Module:
    """Sides of 4, 8, 16, then 14 by an unpadded convolution, and 28."""
    network = nn.Sequential(nn.Linear(inputs, HIDDEN), nn.ELU(), nn.Linear(HIDDEN, 256 * 4 * 4), Grid(4, 4))
    for wide, narrow in pairwise([256, 256, 128, 64]):
        network.extend(block(nn.Conv2d(wide, narrow, 3, padding=1, bias=False), nn.ELU))
        network.extend(block(nn.Conv2d(narrow, narrow, 3, padding=int(narrow > 64), bias=False), nn.ELU))
        network.extend(block(nn.ConvTranspose2d(narrow, narrow, 2, 2, bias=False), nn.ELU))
    return network.append(nn.Conv2d(64, data.shape[0], 1))
