"""The plain autoencoder (Section 5.2 of the paper)."""

from torch import Tensor

from gvae_cli.core import Objective, Posterior, Step, Terms


class Autoencoder(Objective):
    """A plain autoencoder: no noise and no KL."""

    variational = False

    def draw(self, posterior: Posterior) -> Tensor:
        return posterior.mean

    def losses(self, step: Step) -> Terms:
        return {}
