"""The backbone interface, and a base for the usual encoder-decoder kind."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from gvae_cli.core.errors import UserError
from gvae_cli.core.film import Film
from gvae_cli.core.parts import Part
from gvae_cli.core.spaces import DecoderInput
from gvae_cli.core.spec import Config, DataSpec, Settings
from gvae_cli.core.step import Posterior, Reconstruction, Step, Terms


class BackboneConfig(Config):
    @property
    def members(self) -> int:
        """How many examples of one class make a training set."""
        return 1


class Backbone(Part):
    """Encodes a batch to a posterior, decodes latents, and gives its own loss terms.

    During training the engine calls it under autocast. In evaluation mode its `losses` and the KL of the posterior
    must add up to the negative ELBO; any other term belongs in `auxiliary`.
    """

    config_class: ClassVar[type[Config]] = BackboneConfig
    image_size: ClassVar[tuple[int, int] | None] = None
    """The one size that the networks take, if they are fixed; the data is resized to it."""
    data_defaults: ClassVar[Settings] = {}
    """Suggested settings that must be known before the data is read."""
    takes_vectors: ClassVar[bool] = False
    takes_gaps: ClassVar[bool] = False
    """Whether a vector may hold NaN, for a value that is missing."""

    def __init__(self, config: Any, data: DataSpec, latent_dim: int) -> None:
        super().__init__(config, data)
        if not (data.is_image or self.takes_vectors):
            raise UserError("This backbone takes images, but the data holds vectors. Use --backbone feature-vae.")
        if data.gaps and not self.takes_gaps:
            raise UserError("The data has missing values, which this backbone can't mask. Use --backbone feature-vae.")
        self.latent_dim = latent_dim

    @abstractmethod
    def encode(self, x: Tensor) -> Posterior:
        """[S, K, *shape] in 0..1 → a float32 posterior, [S, D]."""

    @abstractmethod
    def decode(self, z: DecoderInput) -> Tensor:
        """[N, D] → the typical example, [N, *shape] in 0..1."""

    def generate(self, z: DecoderInput) -> Tensor:
        """As `decode`, but drawing any latents that the backbone keeps to itself."""
        return self.decode(z)

    def generate_like(self, z: DecoderInput, examples: Tensor) -> Tensor:
        """As `generate`, where `z` came from `examples`, [K, *shape], which may say more than it holds."""
        return self.generate(z)

    @property
    def matches_turned(self) -> bool:
        """Whether few-shot classification should compare square images in all eight of their turns and mirrors."""
        return False

    def modulate(self, slots: slice) -> None:
        """Let these latents steer every layer of the decoder, if it can. Called once, just after the constructor."""

    def reconstruct(self, step: Step) -> Reconstruction:
        """Decode `step.z`. Parts get the result as `step.reconstruction`."""
        members = step.batch.x.shape[1]
        return Reconstruction(self.decode(step.z).logit(1e-6).repeat_interleave(members, 0), step.batch.x.flatten(0, 1))

    def reconstruct_beside(self, step: Step, z: DecoderInput) -> tuple[Reconstruction, Tensor] | None:
        """`reconstruct(step)` and `decode(z)` as one batch, if it can. Batch norm then can't tell them apart."""
        return None

    def auxiliary(self, step: Step) -> Terms:
        """Terms that help training but are no part of the ELBO, such as a perceptual loss."""
        return {}

    def embed(self, x: Tensor) -> Tensor:
        """[N, *shape] → all that `pool` needs to know of each example, [N, E]."""
        posterior = self.encode(x[:, None])
        return torch.cat([posterior.mean, posterior.logvar], dim=-1)

    def pool(self, embedded: Tensor) -> Posterior:
        """[S, K, E] → the posterior of each set. Unless a backbone knows better, its members' average."""
        mean, logvar = embedded.mean(1).chunk(2, dim=-1)
        return Posterior(mean, logvar)


class SimpleConfig(BackboneConfig):
    likelihood: Literal["bernoulli", "gaussian"] = "bernoulli"
    """The distribution of each value of an example."""
    sigma: PositiveFloat = 0.1
    """The standard deviation of the Gaussian likelihood."""


class SimpleBackbone(Backbone):
    """A backbone of single examples. A subclass only has to set `encoder` and `decoder`."""

    config_class: ClassVar[type[Config]] = SimpleConfig
    encoder: Callable[[Tensor], tuple[Tensor, Tensor]]
    """[N, *shape] → mean and log-variance, each [N, D]. `GaussianHead` makes a good last layer."""
    decoder: Callable[[Tensor], Tensor]
    """[N, D] → logits, [N, *shape]."""

    @property
    def decodes_plainly(self) -> bool:
        """Whether `decoder` alone takes latents to logits. A subclass may feed it something else."""
        return type(self).decode is SimpleBackbone.decode and type(self).reconstruct is SimpleBackbone.reconstruct

    def modulate(self, slots: slice) -> None:
        """By FiLM, if `decoder` is an `nn.Sequential`."""
        if self.decodes_plainly and type(self.decoder) is nn.Sequential:
            self.decoder = Film(self.decoder, slots)

    def encode(self, x: Tensor) -> Posterior:
        mean, logvar = self.encoder(x[:, 0])
        return Posterior(mean.float(), logvar.float())

    def decode(self, z: DecoderInput) -> Tensor:
        return self.decoder(z).float().sigmoid()

    def reconstruct(self, step: Step) -> Reconstruction:
        return Reconstruction(self.decoder(step.z).float(), step.batch.x[:, 0])

    def reconstruct_beside(self, step: Step, z: DecoderInput) -> tuple[Reconstruction, Tensor] | None:
        if not self.decodes_plainly:
            return None
        own, other = self.decoder(torch.cat([step.z, z])).float().split([len(step.z), len(z)])
        return Reconstruction(own, step.batch.x[:, 0]), other.sigmoid()

    def losses(self, step: Step) -> Terms:
        """The first term of Eq. 1, negated."""
        made = step.reconstruction if step.networks else self.reconstruct(step)
        x, logits = made.target, made.logits
        if self.config.likelihood == "bernoulli":
            return {"reconstruction": F.binary_cross_entropy_with_logits(logits, x, reduction="sum") / len(x)}
        variance = self.config.sigma**2
        error = F.mse_loss(logits.sigmoid(), x, reduction="sum") / len(x)
        constant = self.data.values * math.log(2 * math.pi * variance) / 2
        return {"reconstruction": error / (2 * variance) + constant}
