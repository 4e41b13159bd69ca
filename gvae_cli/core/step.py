"""The values that flow through one training step."""

from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from gvae_cli.core.errors import UserError
from gvae_cli.core.spaces import ModelLatents

Terms = dict[str, Tensor]
"""Named, weighted scalar losses, in nats an image. The engine minimises their sum."""


def add_terms(total: Terms, more: Terms) -> None:
    for name, value in more.items():
        total[name] = total[name] + value if name in total else value


@dataclass(frozen=True)
class Alignment:
    """The pose and content of each image's one object, found from its pixels."""

    pose: dict[str, Tensor]
    """[N] for each pose. Where several angles fit, the one nearest upright."""
    any_angle: Tensor
    """[N], drawn from all the angles that fit."""
    content: Tensor
    """[N, K] whitened principal components."""


@dataclass
class Batch:
    """S sets of K examples. An ordinary image is a set of one."""

    x: Tensor
    """[S, K, C, H, W] or [S, K, F], in 0..1."""
    labels: dict[str, Tensor] = field(default_factory=dict)
    """Attribute name → [S] floats, NaN where unlabelled."""
    turn: Tensor | None = None
    """[S]: which of the square's eight symmetries each set is under, where each makes a class of its own."""
    warps: dict[str, Tensor] | None = None
    """Pose → [W], if the last W images are copies of the first W, warped by that much."""
    alignment: Alignment | None = None


@dataclass
class Posterior:
    """A diagonal Gaussian over the guided latent of each set."""

    mean: Tensor
    """[S, D]"""
    logvar: Tensor
    """[S, D]"""
    members: "Posterior | None" = None
    """Each member encoded as a set of one, [S, K, D], from backbones that take sets."""
    features: Tensor | None = None
    """Whatever the backbone wants back when it computes its losses."""

    def sample(self) -> Tensor:
        return self.mean + torch.randn_like(self.mean) * (0.5 * self.logvar).exp()

    def kl(self) -> Tensor:
        """The KL divergence from N(0, I) in Eq. 1, for each latent: [S, D]."""
        return 0.5 * (self.mean.square() + self.logvar.exp() - self.logvar - 1)


@dataclass
class Reconstruction:
    """A step's examples, decoded. A backbone may decode only the first N of them."""

    logits: Tensor
    """[N, *shape]"""
    target: Tensor
    """[N, *shape] in 0..1"""

    @property
    def image(self) -> Tensor:
        return self.logits.sigmoid()


class Networks(Protocol):
    """The model's networks, lent for one step."""

    def encode(self, x: Tensor, frozen: bool) -> Posterior: ...

    def decode(self, z: ModelLatents) -> Tensor: ...

    def reconstruction(self) -> Reconstruction: ...


@dataclass
class Step:
    """One encoded batch, as every part sees it."""

    batch: Batch
    posterior: Posterior
    z: Tensor
    """[S, D], drawn from the posterior: model latents, or for the backbone the decoder input."""
    progress: Tensor = field(default_factory=lambda: torch.ones(()))
    """The share of the training budget spent. A tensor, so that using it costs no host sync."""
    networks: Networks | None = field(default=None, init=False)
    """Lent to this step alone: not to an altered copy, to an adversary, or in somebody's own loop."""

    def lent(self) -> Networks:
        if self.networks is None:
            raise UserError("This part needs the encoder or the decoder, which only gvae's own loop can lend it.")
        return self.networks

    @property
    def reconstruction(self) -> Reconstruction:
        """Of this step's batch, with gradients. It is decoded once, however many parts ask."""
        return self.lent().reconstruction()

    def encode(self, x: Tensor, frozen: bool = False) -> Posterior:
        """[N, *shape] → the posterior over model latents. If `frozen`, gradients reach `x` but not the encoder."""
        return self.lent().encode(x, frozen)

    def decode(self, z: ModelLatents) -> Tensor:
        """[N, D] → [N, *shape] in 0..1, with gradients."""
        return self.lent().decode(z)

    def detach(self) -> "Step":
        """The same step, cut off from the encoder."""
        posterior = Posterior(self.posterior.mean.detach(), self.posterior.logvar.detach())
        return Step(self.batch, posterior, self.z.detach(), self.progress)

    def kl(self) -> Tensor:
        """The second term of Eq. 1, in nats an image."""
        return self.posterior.kl().sum(1).mean() / self.batch.x.shape[1]
