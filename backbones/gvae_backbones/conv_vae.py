"""A convolutional VAE for images of any size."""

import math
from itertools import pairwise
from typing import Literal

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from gvae_backbones.authors_networks import paper_networks_28, paper_networks_64
from gvae_backbones.photo_networks import photo_networks
from gvae_cli.core import DataSpec, GaussianHead, Recipe, Settings, SimpleBackbone, SimpleConfig, UserError
from gvae_cli.core.layers import Grid, Trim, last_doubling, perceptron


class SmallConfig(SimpleConfig):
    width: PositiveInt = 64
    """Channels in the deepest convolution."""
    hidden: PositiveInt = 256
    """Units in the small network's linear layers."""
    depth: PositiveInt = 1
    """Hidden linear layers on each side of the latents."""
    waves: NonNegativeInt = 0
    """Octaves of Fourier features: the decoder also gets the sine and cosine of z, 2z, 4z and so on."""


class ConvConfig(SmallConfig):
    network: Literal["small", "photo", "paper"] = "small"
    """Our small one, our batch-normalised one, or the authors', which takes 28 or 64 pixels."""
    blocks: NonNegativeInt = 0
    """Residual convolutions in each deep stage of the photo network."""


class ConvVae(SimpleBackbone):
    """A convolutional VAE for any image size, grey or colour."""

    config_class = ConvConfig

    def __init__(self, config: ConvConfig, data: DataSpec, latent_dim: int) -> None:
        super().__init__(config, data, latent_dim)
        channels, height, width = data.shape
        if config.network == "small":
            self.encoder, self.decoder = (
                small_encoder(config, data, latent_dim),
                small_decoder(config, data, latent_dim),
            )
        elif config.network == "photo":
            self.encoder, self.decoder = photo_networks(data.shape, latent_dim, config.width, config.blocks)
        elif (height, width) == (28, 28):
            self.encoder, self.decoder = paper_networks_28(channels, latent_dim)
        elif (height, width) == (64, 64):
            self.encoder, self.decoder = paper_networks_64(channels, latent_dim)
        else:
            raise UserError(
                f"The paper has networks for 28x28 and 64x64 images, not {height}x{width}. "
                "Pass --image-size 28 or 64, or --opt backbone.network=small."
            )

    @classmethod
    def defaults(cls, recipe: Recipe, data: DataSpec) -> Settings:
        return {"network": "paper"} if recipe == "paper" else {}

    @classmethod
    def run_defaults(cls, recipe: Recipe, data: DataSpec) -> Settings:
        if recipe == "paper":
            return {"train": {"weight_decay": 1e-5}}
        return {"train": {"steps": 6000 if math.prod(data.shape[1:]) <= 32 * 32 else 4000}}


class FourierFeatures(nn.Module):
    """Without them a small decoder is slow to learn what repeats, such as a square as it turns."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def forward(self, z: Tensor) -> Tensor:
        waves = [wave(2**octave * z) for octave in range(self.count) for wave in (torch.sin, torch.cos)]
        return torch.cat([z, *waves], dim=1) if waves else z


def stages(config: SmallConfig, data: DataSpec) -> tuple[list[int], int, int]:
    """Halve the image until it is at most 10 wide, doubling the channels each time: their counts, and the last size."""
    count = max(2, math.ceil(math.log2(max(data.shape[1:]) / 10)))
    rows, columns = (math.ceil(side / 2**count) for side in data.shape[1:])
    return [max(config.width >> stage, 16) for stage in reversed(range(count))], rows, columns


def small_encoder(config: SmallConfig, data: DataSpec, latent_dim: int) -> nn.Module:
    widths, rows, columns = stages(config, data)
    encoder = nn.Sequential(Trim(rows << len(widths), columns << len(widths)))
    for narrow, wide in pairwise([data.shape[0], *widths]):
        encoder.extend([nn.Conv2d(narrow, wide, 4, 2, 1), nn.SiLU()])
    encoder.extend([nn.Flatten(), *perceptron(widths[-1] * rows * columns, config.hidden, config.depth)])
    return encoder.append(GaussianHead(config.hidden, latent_dim))


def small_decoder(config: SmallConfig, data: DataSpec, latent_dim: int) -> nn.Module:
    widths, rows, columns = stages(config, data)
    decoder = nn.Sequential(
        FourierFeatures(config.waves), *perceptron(latent_dim * (1 + 2 * config.waves), config.hidden, config.depth)
    )
    decoder.extend([nn.Linear(config.hidden, widths[-1] * rows * columns), nn.SiLU(), Grid(rows, columns)])
    for wide, narrow in pairwise(reversed(widths)):
        decoder.extend([nn.ConvTranspose2d(wide, narrow, 4, 2, 1, bias=False), nn.SiLU()])
    return decoder.append(last_doubling(widths[0], data.shape))
