"""A VAE of linear layers."""

from pydantic import PositiveInt
from torch import Tensor, nn

from gvae_cli.core import DataSpec, GaussianHead, SimpleBackbone, SimpleConfig
from gvae_cli.core.layers import perceptron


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
        self.encoder = nn.Sequential(
            nn.Flatten(), *perceptron(data.values, config.hidden, config.depth), GaussianHead(config.hidden, latent_dim)
        )
        self.decoder = nn.Sequential(
            *perceptron(latent_dim, config.hidden, config.depth),
            nn.Linear(config.hidden, data.values),
            nn.Unflatten(1, data.shape),
        )

    def start_from(self, examples: Tensor) -> None:
        """The output bias starts at the logit of the mean image."""
        if self.data.is_image:
            *_, last = (each for each in self.modules() if isinstance(each, nn.Linear))
            last.bias.data.copy_(examples.mean(0).flatten().logit(eps=0.005))
