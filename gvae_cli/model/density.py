"""A Gaussian mixture over the exported latents. It describes the part of the prior that training images fill."""

import warnings

import torch
from torch import Tensor, nn

FEWEST = 20
"""No component describes fewer distinct images, so that none gives an image's latents away."""
PER_LATENT = 5
"""The images that a component needs for each latent, to have a covariance worth the name."""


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

    def fit(self, latents: Tensor) -> None:
        """Copies of an image count once. Components that the data is too small for get no weight."""
        from sklearn.exceptions import ConvergenceWarning  # scikit-learn is slow to import.
        from sklearn.mixture import GaussianMixture

        z = latents.cpu().double().round(decimals=2).unique(dim=0)
        if len(z) < FEWEST or not z.isfinite().all():
            return
        most = min(len(self.weights), len(z) // max(2 * FEWEST, PER_LATENT * z.shape[1]))
        for count in range(max(most, 1), 0, -1):
            mixture = GaussianMixture(count, reg_covar=1e-3, max_iter=20, random_state=0)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                if mixture.fit(z.numpy()).weights_.min() * len(z) >= FEWEST:
                    break
        self.weights.zero_()[:count] = torch.from_numpy(mixture.weights_)
        self.means[:count] = torch.from_numpy(mixture.means_)
        self.factors[:count] = torch.linalg.cholesky(torch.from_numpy(mixture.covariances_))

    def draw(self, count: int, generator: torch.Generator, spread: float) -> Tensor:
        """[count, D], on the CPU."""
        chosen = torch.multinomial(self.weights.cpu().expand(count, -1), 1, generator=generator)[:, 0]
        z = spread * torch.randn(count, self.means.shape[1], generator=generator)
        for index, (mean, factor) in enumerate(zip(self.means.cpu(), self.factors.cpu(), strict=True)):
            z[chosen == index] = mean + z[chosen == index] @ factor.T
        return z
