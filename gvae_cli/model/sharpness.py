"""Ours: terms against blur, for any backbone. They are no part of the ELBO."""

from torch import Tensor
from torch.nn import functional as F

from gvae_cli.config.schema import TrainConfig
from gvae_cli.core import Step, Terms


def histogram_distance(images: Tensor, others: Tensor) -> Tensor:
    """The mean Wasserstein distance between the values of each channel, wherever they lie. Both are [N, *shape]."""
    first, second = ((x.flatten(2) if x.dim() > 2 else x).sort().values for x in (images, others))
    return F.l1_loss(first, second)


def sharpness_terms(step: Step, config: TrainConfig) -> Terms:
    if not (config.l1 or config.histogram):
        return {}
    image, target = step.reconstruction.image, step.reconstruction.target
    terms = {"l1": config.l1 * F.l1_loss(image, target)} if config.l1 else {}
    if config.histogram:  # Sorting is slow, so half of the batch will do.
        terms["histogram"] = config.histogram * histogram_distance(image[::2], target[::2])
    return {name: target[0].numel() * value for name, value in terms.items()}
