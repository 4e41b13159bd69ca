"""β-VAE (Higgins et al., 2017)."""

from pydantic import NonNegativeFloat

from gvae_cli.core import Config, Objective, Step, Terms


class BetaConfig(Config):
    beta: NonNegativeFloat = 2.0
    """A factor on the KL."""


class BetaVae(Objective):
    """The KL weighted by beta."""

    config_class = BetaConfig

    def losses(self, step: Step) -> Terms:
        return {"kl": self.config.beta * step.kl()}
