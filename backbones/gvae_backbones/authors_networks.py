"""The networks that the paper's authors released, which conv-vae uses under the `paper` recipe."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from gvae_backbones.patch_convolutions import FullConv2d, PatchConv2d, PatchConvTranspose2d
from gvae_cli.core import GaussianHead
from gvae_cli.core.layers import Bias, Grid

Networks = tuple[nn.Module, nn.Module]


class ComposedConvolutions(nn.Module):
    """second(first(x)), for unpadded layers with no activation between them and a stride in the first alone.

    Their kernels are composed first: the same function of the same parameters, for an eighth of the work.
    """

    def __init__(self, first: nn.Conv2d, second: nn.Conv2d) -> None:
        super().__init__()
        self.first, self.second = first, second

    def forward(self, x: Tensor) -> Tensor:
        first, second, stride = self.first, self.second, self.first.stride[0]
        assert first.bias is not None
        kernel = F.conv_transpose2d(second.weight, first.weight, stride=stride)
        bias = F.linear(first.bias, second.weight.sum((2, 3)), second.bias)
        patches = x.unfold(2, kernel.shape[2], stride).unfold(3, kernel.shape[3], stride)
        return F.linear(patches.permute(0, 2, 3, 1, 4, 5).flatten(3), kernel.flatten(1), bias).permute(0, 3, 1, 2)


def paper_networks_28(channels: int, latent_dim: int) -> Networks:
    """The authors' MNIST networks."""
    encoder = nn.Sequential(
        ComposedConvolutions(nn.Conv2d(channels, 64, 6, 2), nn.Conv2d(64, 128, 5)),
        *(nn.ReLU(), PatchConv2d(128, 256, 5), nn.ReLU()),
        *(nn.Flatten(), GaussianHead(256 * 4 * 4, latent_dim, start_logvar=0)),
    )
    decoder = nn.Sequential(
        *(nn.Linear(latent_dim, 256 * 4 * 4), nn.ReLU(), Grid(4, 4)),
        *(PatchConvTranspose2d(256, 128, 5, bias=False), Bias(128, 1, 1), nn.ReLU(inplace=True)),
        *(PatchConvTranspose2d(128, 64, 5, bias=False), Bias(64, 1, 1), nn.ReLU(inplace=True)),
        # Their last layer, a transposed convolution of kernel 6 and stride 2, with its weights regrouped.
        *(FullConv2d(64, 4 * channels, 3, padding=2, bias=False), nn.PixelShuffle(2), Bias(channels, 1, 1)),
    )
    return encoder, decoder


def paper_networks_64(channels: int, latent_dim: int) -> Networks:
    """The authors' CelebA networks."""
    steps = list(pairwise([channels, 32, 32, 64, 64]))
    encoder = nn.Sequential()
    for narrow, wide in steps:
        encoder.extend([nn.Conv2d(narrow, wide, 4, 2, 1), nn.ReLU()])
    encoder.extend([nn.Conv2d(64, 256, 4), nn.ReLU(), nn.Flatten(), GaussianHead(256, latent_dim, 0)])
    decoder = nn.Sequential(nn.Linear(latent_dim, 256), nn.ReLU(), Grid(1, 1))
    decoder.append(nn.ConvTranspose2d(256, 64, 4))
    for narrow, wide in reversed(steps):
        decoder.extend([nn.ReLU(), nn.ConvTranspose2d(wide, narrow, 4, 2, 1)])
    return encoder, decoder
