"""The plain VAE."""

from gvae_cli.core import Objective, Step, Terms


class Vae(Objective):
    """The evidence lower bound as it stands (Eq. 1)."""

    def losses(self, step: Step) -> Terms:
        return {"kl": step.kl()}
