"""AC-GAN (Odena et al., 2017), for 32x32 images."""

from itertools import pairwise

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from gvae_cli.config.plan import Plan
from gvae_cli.core import Batch, Terms, UserError
from gvae_cli.reproduce.baselines.base import Baseline, BaselineConfig, class_attribute


class GanConfig(BaselineConfig):
    lr: PositiveFloat = 2e-4
    dropout: float = Field(0.5, ge=0, lt=1)


def generator(latent_dim: int, channels: int, width: float) -> nn.Sequential:
    """[N, D] → images in −1..1."""
    widths = [round(width * each) for each in (384, 192, 96, 48)]
    network = nn.Sequential(nn.Linear(latent_dim, widths[0]), nn.Unflatten(1, (-1, 1, 1)))
    for layer, (wide, narrow) in enumerate(pairwise(widths)):
        doubling = nn.ConvTranspose2d(wide, narrow, 4, 2 if layer else 1, 1 if layer else 0, bias=False)
        network.extend([doubling, nn.BatchNorm2d(narrow), nn.ReLU()])
    network.extend([nn.ConvTranspose2d(widths[-1], channels, 4, 2, 1, bias=False), nn.Tanh()])
    return network


def discriminator(channels: int, classes: int, width: float, dropout: float) -> nn.Sequential:
    """Images in −1..1 → the logit of being real, then a logit for each class."""
    widths = [round(width * each) for each in (16, 32, 64, 128, 256, 512)]
    network = nn.Sequential()
    for layer, (narrow, wide) in enumerate(pairwise([channels, *widths])):
        network.append(nn.Conv2d(narrow, wide, 3, 1 if layer % 2 else 2, 1, bias=False))
        network.extend([nn.BatchNorm2d(wide) if layer else nn.Identity(), nn.LeakyReLU(0.2), nn.Dropout(dropout)])
    network.extend([nn.Flatten(), nn.Linear(widths[-1] * 4 * 4, 1 + classes)])
    return network


def verdict_loss(logits: Tensor, real: bool, label: Tensor) -> Tensor:
    """The non-saturating GAN loss, plus the auxiliary classifier's."""
    return F.softplus(-logits[:, 0] if real else logits[:, 0]).mean() + F.cross_entropy(logits[:, 1:], label)


class AcGan(Baseline):
    """Its first latents are the class, one-hot, and the rest are noise."""

    config_class = GanConfig

    def __init__(self, config: GanConfig, plan: Plan) -> None:
        super().__init__(config, plan)
        self.attribute, (channels, *size) = class_attribute(plan), plan.spec.shape
        self.classes, self.latent_dim = len(self.attribute.classes), plan.config.latent_dim
        if size != [32, 32] or self.classes >= self.latent_dim:
            raise UserError(f"AC-GAN needs 32x32 images, and more latents than the {self.classes} classes.")
        self.generator = generator(self.latent_dim, channels, config.width)
        self.discriminator = discriminator(channels, self.classes, config.width, config.dropout)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
                nn.init.normal_(layer.weight, std=0.02)
        networks = (self.generator, self.discriminator)
        self.optimisers = [torch.optim.Adam(each.parameters(), config.lr, (0.5, 0.999)) for each in networks]

    def latents(self, label: Tensor) -> Tensor:
        noise = torch.randn(len(label), self.latent_dim - self.classes, device=label.device)
        return torch.cat([F.one_hot(label, self.classes), noise], dim=1)

    def update(self, batch: Batch, learning_rate: float) -> Terms:
        for_generator, for_discriminator = self.optimisers
        real, label = 2 * batch.x[:, 0] - 1, batch.labels[self.attribute.name].long()
        fake = self.generator(self.latents(asked := torch.randint_like(label, self.classes)))

        judging = verdict_loss(self.discriminator(real), True, label)
        judging = judging + verdict_loss(self.discriminator(fake.detach()), False, asked)
        for_discriminator.zero_grad()
        judging.backward()
        for_discriminator.step()

        fooling = verdict_loss(self.discriminator(fake), True, asked)
        for_generator.zero_grad()
        fooling.backward(inputs=list(self.generator.parameters()))
        for_generator.step()
        return {"discriminator": judging.detach(), "generator": fooling.detach()}

    def decode(self, z: Tensor) -> Tensor:
        return torch.cat([(self.generator(chunk.to(self.device)).cpu() + 1) / 2 for chunk in z.split(256)])
