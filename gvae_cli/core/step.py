"""The values that flow through one training step."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

Terms = dict[str, Tensor]
"""Named, weighted scalar losses, in nats an image. The engine minimises their sum."""


def add_terms(total: Terms, more: Terms) -> None:
    for name, value in more.items():
        total[name] = total[name] + value if name in total else value


@dataclass
class Batch:
    """S sets of K examples. An ordinary image is a set of one."""

    x: Tensor
    """[S, K, C, H, W] or [S, K, F], in 0..1."""
    labels: dict[str, Tensor] = field(default_factory=dict)
    """Attribute name → [S] floats, NaN where unlabelled."""
    notes: dict[str, Tensor] = field(default_factory=dict)
    """What was done to the batch, left by whoever did it."""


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
class Step:
    """One encoded batch, as every part sees it."""

    batch: Batch
    posterior: Posterior
    z: Tensor
    """[S, D], the latents that are decoded."""
    progress: Tensor = field(default_factory=lambda: torch.ones(()))
    """The share of the training budget spent. A tensor, so that using it costs no host sync."""

    def detach(self) -> "Step":
        """The same step, cut off from the encoder."""
        posterior = Posterior(self.posterior.mean.detach(), self.posterior.logvar.detach())
        return Step(self.batch, posterior, self.z.detach(), self.progress)

    def kl(self) -> Tensor:
        """The second term of Eq. 1, in nats an image."""
        return self.posterior.kl().sum(1).mean() / self.batch.x.shape[1]
