"""Batch-normalised networks for photographs. The latents meet the coarsest feature map with no hidden layer between."""

import math
from itertools import pairwise

from torch import Tensor, nn

from gvae_cli.core import GaussianHead
from gvae_cli.core.layers import Grid, Trim, last_doubling

COARSEST = 6
"""The image is halved until its longer side is at most this."""
WIDTHS = (1, 3 / 4, 1 / 2, 1 / 4, 1 / 8)
"""Each stage's share of the deepest one's channels, from the deepest on."""


def normalised(layer: nn.Module, channels: int) -> list[nn.Module]:
    return [layer, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(*normalised(nn.Conv2d(channels, channels, 3, 1, 1, bias=False), channels))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


def photo_networks(shape: tuple[int, ...], latent_dim: int, width: int, blocks: int) -> tuple[nn.Module, nn.Module]:
    """The encoder and the decoder. The three deepest stages of each get `blocks` residual convolutions."""
    count = max(2, math.ceil(math.log2(max(shape[1:]) / COARSEST)))
    rows, columns = (math.ceil(side / 2**count) for side in shape[1:])
    widths = [max(8, round(width * WIDTHS[min(stage, len(WIDTHS) - 1)])) for stage in range(count)]
    features = width * rows * columns

    def residuals(stage: int) -> list[nn.Module]:
        return [Residual(widths[stage]) for _ in range(blocks if stage < 3 else 0)]

    encoder = nn.Sequential(Trim(rows << count, columns << count))
    for stage, (wide, narrow) in reversed(list(enumerate(pairwise([*widths, shape[0]])))):
        encoder.extend([*normalised(nn.Conv2d(narrow, wide, 4, 2, 1, bias=False), wide), *residuals(stage)])
    encoder.extend([nn.Flatten(), GaussianHead(features, latent_dim)])

    decoder = nn.Sequential(nn.Linear(latent_dim, features, bias=False), *normalised(Grid(rows, columns), width))
    for stage, (wide, narrow) in enumerate(pairwise(widths)):
        decoder.extend([*residuals(stage), *normalised(nn.ConvTranspose2d(wide, narrow, 4, 2, 1, bias=False), narrow)])
    return encoder, decoder.append(last_doubling(widths[-1], shape, dark=False))
