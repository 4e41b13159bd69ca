"""Puts excitation and inhibition together for every attribute (Eq. 8)."""

from torch import nn

from gvae_cli.core import DataSpec, Dial, Guide, Layout, Recipe, Settings, Step, Terms, UserError
from gvae_plugins.guides.supervised.config import SupervisedConfig
from gvae_plugins.guides.supervised.excitation import SlotExcitation
from gvae_plugins.guides.supervised.inhibition import Inhibitor
from gvae_plugins.guides.supervised.target import Target


class Supervised(Guide):
    """Excitation and inhibition: a dial for each labelled attribute."""

    config_class = SupervisedConfig

    def __init__(self, config: SupervisedConfig, data: DataSpec, layout: Layout) -> None:
        super().__init__(config, data, layout)
        self.exciters: list[SlotExcitation] = []
        self.inhibitors: list[Inhibitor] = []
        start = layout.start
        for attribute in data.attributes:
            target = Target(attribute, config.balance)
            exciter = SlotExcitation(config, target, start)
            self.exciters.append(exciter)
            start = exciter.slots.stop
            if config.inhibition != "none" and len(exciter.slots) < layout.total:
                reverse = config.inhibition == "reversed"
                self.inhibitors.append(Inhibitor(target, exciter.slots, layout.total, reverse))
        self.heads = nn.ModuleList([*self.exciters, *self.inhibitors])

    @classmethod
    def defaults(cls, recipe: Recipe, data: DataSpec) -> Settings:
        if recipe == "paper":
            return {
                "head": "mlp",
                "weight": 200,
                "balance": False,
                "inhibition": "reversed",
                "inhibition_weight": 200,
            }
        return {}

    @classmethod
    def claim(cls, config: SupervisedConfig, data: DataSpec, set_size: int) -> int:
        if not data.attributes:
            raise UserError(
                "The supervised guide needs labels, and this data has none. "
                "Put the images in a folder for each class, or use --guide unsupervised."
            )
        return sum(Target(attribute, config.balance).outputs for attribute in data.attributes)

    def dials(self) -> list[Dial]:
        return [exciter.dial() for exciter in self.exciters]

    def losses(self, step: Step) -> Terms:
        """The sum over attributes in Eq. 8, negated."""
        terms: Terms = {}
        parts = [exciter.losses(step) for exciter in self.exciters]
        parts += [{"inhibition": self.config.inhibition_weight * each.penalty(step)} for each in self.inhibitors]
        for part in parts:
            for name, value in part.items():
                terms[name] = terms[name] + value if name in terms else value
        return terms
