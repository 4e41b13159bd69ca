"""Excitation by many classes (Section 4.3): they share a block of latents, and have no slot of their own."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gvae_cli.core import Dial, Step, Terms
from gvae_plugins.guides.supervised.config import SupervisedConfig
from gvae_plugins.guides.supervised.target import Target


def mixup_loss(classify: nn.Module, z: Tensor, label: Tensor, weight: Tensor) -> Tensor:
    """Eq. 6 with Mixup (Zhang et al., α = 1): blends of two latents, [S, D], get the same blend of labels, [S]."""
    share = torch.rand(len(z), device=z.device)
    surprise = -classify(torch.lerp(z.roll(1, 0), z, share[:, None])).log_softmax(1)
    own, other = (surprise.gather(1, each[:, None])[:, 0] for each in (label, label.roll(1)))
    return weight @ (share * own) + weight.roll(1) @ ((1 - share) * other)


def episodic_loss(members: Tensor, label: Tensor, sharpness: float) -> Tensor:
    """Ours, after Snell et al.: each image must pick its class from the batch, by distance to the sets' other members.

    `members` is [S, K, D] and `label` is [S].
    """
    queries = members.transpose(0, 1)
    prototypes = (queries.sum(0) - queries) / (len(queries) - 1)
    closeness = 2 * queries @ prototypes.transpose(1, 2) - prototypes.square().sum(2)[:, None]
    logits = sharpness / members.shape[2] * closeness
    right = logits.masked_fill(label[:, None] != label, -torch.inf)
    return (logits.logsumexp(2) - right.logsumexp(2)).mean()


def pair_loss(members: Tensor, label: Tensor, sharpness: float) -> Tensor:
    """Ours: `episodic_loss` with one shot. Each image must prefer each of its own set to all of other classes."""
    sets, count, size = members.shape
    z = members.flatten(0, 1)
    logits = (sharpness / size * (2 * z @ z.T - z.square().sum(1))).view(sets, count, sets, count)
    others = logits.masked_fill((label[:, None] == label)[:, None, :, None], -1e4).logsumexp((2, 3))
    misses = F.softplus(others[:, :, None] - logits.diagonal(dim1=0, dim2=2).permute(2, 0, 1))
    return (misses * (1 - torch.eye(count, device=z.device))).sum() / (sets * count * (count - 1))


class EmbeddingExcitation(nn.Module):
    def __init__(self, config: SupervisedConfig, target: Target, start: int) -> None:
        super().__init__()
        self.config, self.target = config, target
        self.slots = range(start, start + config.embedding_dim)
        self.classifier = nn.Linear(config.embedding_dim, target.outputs) if config.weight else None

    def losses(self, step: Step) -> Terms:
        terms, own = {}, slice(self.slots.start, self.slots.stop)
        label, weight = self.target.read(step.batch)
        if self.classifier is not None:
            z = step.z[:, own]
            if self.config.mixup:
                loss = mixup_loss(self.classifier, z, label, weight)
            else:
                loss = weight @ F.cross_entropy(self.classifier(z), label, reduction="none")
            terms["excitation"] = self.config.weight * loss
        if self.config.episodic and step.posterior.members is not None:
            # A set of a class that training lacks, as in validation, is a class of its own.
            unknown = -1 - torch.arange(len(label), device=label.device)
            classes = torch.where(weight > 0, label, unknown)
            loss = (pair_loss if self.config.pairs else episodic_loss)(
                step.posterior.members.mean[..., own], classes, self.config.sharpness
            )
            terms["episodic"] = self.config.episodic * loss
        return terms

    def summary(self, own: Tensor) -> Tensor:
        return (own / 2).tanh()

    def dial(self) -> Dial:
        return Dial(name=self.target.attribute.name, kind="embedding", slots=tuple(self.slots), attribute=True)
