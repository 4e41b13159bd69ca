"""β-TCVAE (Chen et al., 2018)."""

import math

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from gvae_cli.core import Config, Objective, Posterior, Step, Terms

LOG_2PI = math.log(2 * math.pi)


class TcConfig(Config):
    alpha: NonNegativeFloat = 1.0
    """The weight of the mutual information."""
    beta: NonNegativeFloat = 5.0
    """The weight of the total correlation."""
    gamma: NonNegativeFloat = 1.0
    """The weight of each latent's own KL."""
    stratified: bool = False
    """Whether an example stands for its share of the data, and not of the batch. The estimate is then biased low."""


def decompose_kl(z: Tensor, posterior: Posterior, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """The KL as mutual information + total correlation + each latent's own KL. All inputs are [S, D].

    q(z_i) is estimated from the batch, out of `size` examples: x_i itself stands for 1/size of them, and the
    others share the rest equally. The weights sum to 1, so the three values need no offset.

    With `size` the batch's own, these are the terms of the batch's aggregate posterior, and the gradients are those of
    Chen et al.'s minibatch-weighted sampling. That overstates the total correlation; the data's size understates it.
    """
    count = len(z)
    pairs = -0.5 * ((z[:, None] - posterior.mean).square() * (-posterior.logvar).exp() + posterior.logvar + LOG_2PI)
    weights = torch.full((count, count), math.log((size - 1) / (size * (count - 1))), device=z.device)
    weights.diagonal().fill_(-math.log(size))
    conditional = pairs.sum(2).diagonal()
    joint = (pairs.sum(2) + weights).logsumexp(1)
    marginals = (pairs + weights[..., None]).logsumexp(1).sum(1)
    prior = -0.5 * (z.square() + LOG_2PI).sum(1)
    return (conditional - joint).mean(), (joint - marginals).mean(), (marginals - prior).mean()


class BetaTcVae(Objective):
    """beta-TCVAE: the total correlation, estimated from the batch, is weighted by beta."""

    config_class = TcConfig

    def losses(self, step: Step) -> Terms:
        parts = decompose_kl(step.z, step.posterior, self.data.size if self.config.stratified else len(step.z))
        weights = {
            "information": self.config.alpha,
            "total_correlation": self.config.beta,
            "marginal_kl": self.config.gamma,
        }
        return {
            name: weight * part / self.data.set_size
            for (name, weight), part in zip(weights.items(), parts, strict=True)
        }
