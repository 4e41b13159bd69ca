"""Small layers that backbones share."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class GaussianHead(nn.Linear):
    """Features → mean and log-variance, in float32 even under autocast: latents need the precision."""

    def __init__(self, features: int, latent_dim: int, start_logvar: float = -3.0) -> None:
        super().__init__(features, 2 * latent_dim)
        with torch.no_grad():
            self.bias[latent_dim:] += start_logvar

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        with torch.autocast(features.device.type, enabled=False):
            mean, logvar = super().forward(features.float()).chunk(2, dim=-1)
        return mean, logvar.clamp(-20, 10)


class Bias(nn.Module):
    """A bias on its own. On a CPU this trains much faster than a transposed convolution's own bias."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(shape))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.bias.to(x.dtype)


class Trim(nn.Module):
    """Pads or crops the bottom and right edges, so that odd sizes pass through the strided layers."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.size = (height, width)

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[-2:] == self.size:
            return x
        return F.pad(x, (0, self.size[1] - x.shape[-1], 0, self.size[0] - x.shape[-2]))


class Grid(nn.Module):
    """[N, rows·columns·C] → [N, C, rows, columns], laid out as the convolutions want it, without a copy."""

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        self.grid = (rows, columns, -1)

    def forward(self, x: Tensor) -> Tensor:
        return x.unflatten(1, self.grid).permute(0, 3, 1, 2)


def perceptron(inputs: int, width: int, depth: int) -> list[nn.Module]:
    """Hidden layers."""
    return [layer for pair in pairwise([inputs, *[width] * depth]) for layer in (nn.Linear(*pair), nn.SiLU())]


def last_doubling(inputs: int, shape: tuple[int, ...], dark: bool = True) -> nn.Module:
    """Features at half an image's size → its logits. A transposed convolution to so few channels is far slower."""
    channels, height, width = shape
    last = nn.Conv2d(inputs, 4 * channels, 3, padding=1)
    if dark and channels == 1 and last.bias is not None:
        nn.init.constant_(last.bias, -2.0)  # Grey strokes and sprites leave most pixels dark.
    return nn.Sequential(last, nn.PixelShuffle(2), Trim(height, width))
