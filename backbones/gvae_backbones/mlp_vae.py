"""A VAE of linear layers."""

from itertools import pairwise

from pydantic import PositiveInt
from torch import nn

from gvae_cli.core import DataSpec, GaussianHead, SimpleBackbone, SimpleConfig


class MlpConfig(SimpleConfig):
    hidden: PositiveInt = 256
    """Units in each hidden layer."""
    depth: PositiveInt = 2
    """Hidden layers on each side of the latents."""


class MlpVae(SimpleBackbone):
    """A VAE of linear layers, for feature vectors or small images."""

    config_class = MlpConfig
    takes_vectors = True

    def __init__(self, config: MlpConfig, data: DataSpec, latent_dim: int) -> None:
        super().__init__(config, data, latent_dim)

        def hidden(inputs: int) -> list[nn.Module]:
            widths = pairwise([inputs, *[config.hidden] * config.depth])
            return [layer for pair in widths for layer in (nn.Linear(*pair), nn.SiLU())]

        self.encoder = nn.Sequential(nn.Flatten(), *hidden(data.values), GaussianHead(config.hidden, latent_dim))
        self.decoder = nn.Sequential(
            *hidden(latent_dim), nn.Linear(config.hidden, data.values), nn.Unflatten(1, data.shape)
        )
