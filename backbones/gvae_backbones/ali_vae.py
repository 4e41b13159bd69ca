"""ALI's CIFAR-10 networks (Dumoulin et al., 2017) as the encoder and decoder of a VAE."""

import math
from itertools import pairwise

from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from gvae_cli.core import DataSpec, GaussianHead, Recipe, Settings, SimpleBackbone, SimpleConfig
from gvae_cli.core.layers import Bias, Grid

# (kernel, stride, channels) of each convolution; none is padded. The encoder's last two layers and the
# decoder's first have a single pixel on one side, so they are written as the linear layers that they are.
ENCODER = ((5, 1, 32), (4, 2, 64), (4, 1, 128), (4, 2, 256))
DECODER = ((4, 2, 128), (4, 1, 64), (4, 2, 32), (5, 1, 32), (1, 1, 32))


class AliConfig(SimpleConfig):
    width: float = Field(0.5, ge=0.125, le=4)
    """A factor on the number of channels in every layer."""
    init_std: PositiveFloat = 0.03
    """The standard deviation of the starting weights."""
    start_logvar: float = -3.0
    """The posterior's log-variance before training."""
    shortcut: bool = False
    """Whether the latents are read straight from the last feature map. ALI's two hidden layers lose its detail."""


class AliVae(SimpleBackbone):
    """ALI's CIFAR-10 networks as a VAE; images are resized to 32x32."""

    config_class = AliConfig
    image_size = (32, 32)

    def __init__(self, config: AliConfig, data: DataSpec, latent_dim: int) -> None:
        super().__init__(config, data, latent_dim)
        first, deepest, hidden = (round(config.width * channels) for channels in (32, 256, 512))
        widths = [deepest * 4 * 4, *([] if config.shortcut else [hidden, hidden])]
        self.encoder = nn.Sequential(stack(nn.Conv2d, data.shape[0], ENCODER, config.width), nn.Flatten())
        for pair in pairwise(widths):
            self.encoder.extend([nn.Linear(*pair, bias=False), *activation(nn.BatchNorm1d, hidden)])
        self.encoder.append(GaussianHead(widths[-1], latent_dim, config.start_logvar))
        self.decoder = nn.Sequential(
            *(nn.Linear(latent_dim, deepest * 4 * 4, bias=False), Grid(4, 4), *activation(nn.BatchNorm2d, deepest)),
            stack(nn.ConvTranspose2d, deepest, DECODER, config.width),
            nn.Conv2d(first, data.shape[0], 1, bias=False),
            Bias(*data.shape),
        )
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
                nn.init.normal_(layer.weight, std=config.init_std)

    def start_from(self, examples: Tensor) -> None:
        """The output bias starts at the logit of the mean image."""
        for layer in self.modules():
            if isinstance(layer, Bias):
                layer.bias.data.copy_(examples.mean(0).logit(eps=0.01))

    @classmethod
    def defaults(cls, recipe: Recipe, data: DataSpec) -> Settings:
        if recipe == "fast":
            return {}
        return {"width": 1, "init_std": 0.01, "start_logvar": 0, "likelihood": "gaussian", "sigma": math.sqrt(0.5)}

    @classmethod
    def run_defaults(cls, recipe: Recipe, data: DataSpec) -> Settings:
        if recipe == "paper":
            return {"train": {"epochs": 6475, "batch_size": 100, "lr": 1e-4, "betas": (0.5, 0.999)}}
        return {"train": {"steps": 4200, "batch_size": 64, "optimiser": "muon", "lr": 8e-3}}


def activation(norm: type[nn.BatchNorm1d | nn.BatchNorm2d], width: int) -> list[nn.Module]:
    return [norm(width, momentum=0.05), nn.LeakyReLU(0.1, inplace=True)]


def stack(
    convolution: type[nn.Conv2d | nn.ConvTranspose2d],
    channels: int,
    layers: tuple[tuple[int, int, int], ...],
    factor: float,
) -> nn.Sequential:
    network = nn.Sequential()
    for kernel, stride, published in layers:
        width = round(factor * published)
        network.append(convolution(channels, width, kernel, stride, bias=False))
        network.extend(activation(nn.BatchNorm2d, width))
        channels = width
    return network
