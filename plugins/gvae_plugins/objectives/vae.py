"""The plain VAE."""

from gvae_cli.core import DataSpec, Objective, Recipe, Settings, Step, Terms


class Vae(Objective):
    """The evidence lower bound as it stands (Eq. 1)."""

    @classmethod
    def run_defaults(cls, recipe: Recipe, data: DataSpec) -> Settings:
        """It has no weight of its own, so a backbone may suggest one."""
        return {}

    def losses(self, step: Step) -> Terms:
        return {"kl": step.kl()}
