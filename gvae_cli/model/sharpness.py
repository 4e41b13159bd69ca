"""Ours: terms against blur, for any backbone. They are no part of the ELBO."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gvae_cli.config.schema import TrainConfig
from gvae_cli.core import DataSpec, Frozen, Step, Terms, UserError
from gvae_cli.data.pretrained import EarlyLayers


def histogram_distance(images: Tensor, others: Tensor) -> Tensor:
    """The mean Wasserstein distance between the values of each channel, wherever they lie. Both are [N, *shape]."""
    first, second = ((x.flatten(2) if x.dim() > 2 else x).sort().values for x in (images, others))
    return F.l1_loss(first, second)


def perceptual_distance(features: Frozen, images: Tensor, targets: Tensor) -> Tensor:
    """The mean squared distance between feature maps, summed over the layers. Both are [N, C, H, W]."""
    with torch.no_grad():
        wanted = features(targets)
    # With channels last, as they lie in memory, or the gradient comes back in another layout than the network's.
    pairs = ((own.movedim(1, -1), other.movedim(1, -1)) for own, other in zip(features(images), wanted, strict=True))
    return torch.stack([F.mse_loss(*pair) for pair in pairs]).sum()


class Sharpness(nn.Module):
    def __init__(self, config: TrainConfig, data: DataSpec) -> None:
        super().__init__()
        if config.perceptual and not data.is_image:
            raise UserError(
                "The perceptual loss is for images, but the data holds vectors. Leave out train.perceptual."
            )
        self.config, self.values = config, data.values
        self.features = Frozen(partial(EarlyLayers, config.perceptual_weights)) if config.perceptual else None

    def forward(self, step: Step) -> Terms:
        """Sorting and the frozen network are slow, so half of the batch will do for them."""
        config = self.config
        if not (config.l1 or config.histogram or config.perceptual):
            return {}
        image, target = step.reconstruction.image, step.reconstruction.target
        terms = {"l1": config.l1 * F.l1_loss(image, target)} if config.l1 else {}
        if config.histogram:
            terms["histogram"] = config.histogram * histogram_distance(image[::2], target[::2])
        if self.features is not None:
            terms["perceptual"] = config.perceptual * perceptual_distance(self.features, image[::2], target[::2])
        return {name: self.values * value for name, value in terms.items()}
