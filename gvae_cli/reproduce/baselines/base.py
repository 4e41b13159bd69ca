"""What a baseline must provide."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import nn

from gvae_cli.config.plan import Plan
from gvae_cli.core import Attribute, Batch, Config, Terms, UserError


class BaselineConfig(Config):
    width: float = Field(1.0, ge=0.125, le=4)
    """A factor on the published number of channels."""


class Baseline(nn.Module):
    """Gets the data, batches, budget and latent count of the plan that the other rows of its table share."""

    config_class: ClassVar[type[BaselineConfig]] = BaselineConfig
    learns: ClassVar[bool] = True
    """Whether it has steps to take."""

    def __init__(self, config: BaselineConfig, plan: Plan) -> None:
        super().__init__()
        self.optimisers: list[torch.optim.Optimizer] = []

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def update(self, batch: Batch, learning_rate: float) -> Terms:
        """One training step. A baseline with no learning rate of its own takes the schedule's."""
        raise NotImplementedError


def class_attribute(plan: Plan) -> Attribute:
    attribute = next((each for each in plan.spec.attributes if each.classes), None)
    if attribute is None or attribute.labelled < plan.spec.size:
        raise UserError(f"This baseline needs a class for every image of '{plan.data.name}'.")
    return attribute
