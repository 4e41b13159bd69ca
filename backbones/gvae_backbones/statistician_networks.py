"""The Neural Statistician's layers: our small ones, and the published ones."""

import math
from itertools import pairwise

from torch import Tensor, nn

from gvae_cli.core import DataSpec, GaussianHead, Posterior
from gvae_cli.core.layers import Grid, last_doubling

HIDDEN = 256


def gaussian_kl(q: Posterior, p: Posterior) -> Tensor:
    """KL(q ‖ p), summed over everything."""
    return 0.5 * (p.logvar - q.logvar + (q.logvar.exp() + (q.mean - p.mean).square()) / p.logvar.exp() - 1).sum()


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
