"""A Gaussian mixture over the exported latents. It describes the part of the prior that training images fill."""

import warnings

import torch
from torch import Tensor, nn

FEWEST = 20
"""No component describes fewer distinct images, so that none gives an image's latents away."""
FLOOR = 1e-3
"""Added to each variance."""
PER_LATENT = 5
"""The images that a component needs for each latent, to have a covariance worth the name."""


def mixture_of(z: Tensor, most: int) -> tuple[Tensor, ...]:
    """The weights, means and covariances of as many components as have enough examples each."""
    for count in range(most, 1, -1):
        from sklearn.exceptions import ConvergenceWarning  # scikit-learn is slow to import.
        from sklearn.mixture import GaussianMixture

        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            found = GaussianMixture(count, reg_covar=FLOOR, max_iter=20, random_state=0).fit(z.numpy())
        if found.weights_.min() * len(z) >= FEWEST:
            return tuple(map(torch.from_numpy, (found.weights_, found.means_, found.covariances_)))
    return torch.ones(1), z.mean(0)[None], (z.T.cov(correction=0) + FLOOR * torch.eye(z.shape[1]))[None]


class Density(nn.Module):
    """The prior, until it is fitted."""

    weights: Tensor
    means: Tensor
    factors: Tensor
    """The Cholesky factor of each component's covariance."""

    def __init__(self, components: int, latent_dim: int) -> None:
        super().__init__()
        self.register_buffer("weights", torch.ones(components))
        self.register_buffer("means", torch.zeros(components, latent_dim))
        self.register_buffer("factors", torch.eye(latent_dim).repeat(components, 1, 1))

    def fit(self, latents: Tensor, most: int) -> None:
        """Copies of an image count once. Components past `most`, or that the data is too small for, get no weight."""
        z = latents.cpu().double().round(decimals=2).unique(dim=0)
        if len(z) < FEWEST or not z.isfinite().all():
            return
        weights, means, covariances = mixture_of(z, min(most, len(z) // max(2 * FEWEST, PER_LATENT * z.shape[1])))
        self.weights.zero_()[: len(weights)] = weights
        self.means[: len(weights)] = means
        self.factors[: len(weights)] = torch.linalg.cholesky(covariances)

    def draw(self, count: int, generator: torch.Generator, spread: float) -> Tensor:
        """[count, D], on the CPU."""
        chosen = torch.multinomial(self.weights.cpu().expand(count, -1), 1, generator=generator)[:, 0]
        z = spread * torch.randn(count, self.means.shape[1], generator=generator)
        for index, (mean, factor) in enumerate(zip(self.means.cpu(), self.factors.cpu(), strict=True)):
            z[chosen == index] = mean + z[chosen == index] @ factor.T
        return z
