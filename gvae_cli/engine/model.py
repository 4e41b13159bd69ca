"""A backbone, an objective and any guides, composed into one module."""

from typing import Any

import torch
from torch import Tensor, nn

from gvae_cli.core import (
    Adversary,
    Backbone,
    Batch,
    DataSpec,
    Dial,
    Guide,
    Layout,
    Objective,
    Part,
    Step,
    Terms,
    UserError,
)
from gvae_cli.engine.config import RunConfig
from gvae_cli.engine.registry import find
from gvae_cli.engine.settings import validated


def backbone_class(name: str) -> Any:
    return find("backbone", name)


def part_configs(config: RunConfig) -> tuple[Any, dict[str, Any]]:
    backbone = validated(backbone_class(config.backbone.name).config_class, config.backbone.settings, "backbone")
    guides = {
        name: validated(find("guide", name).config_class, settings, f"guide.{name}")
        for name, settings in config.guide.items()
    }
    return backbone, guides


def claims(config: RunConfig, data: DataSpec) -> dict[str, int]:
    """How many slots each guide takes."""
    backbone, guides = part_configs(config)
    return {name: find("guide", name).claim(own, data, backbone.members) for name, own in guides.items()}


def add_terms(total: Terms, more: Terms) -> None:
    for name, value in more.items():
        total[name] = total[name] + value if name in total else value


class Model(nn.Module):
    def __init__(self, config: RunConfig, data: DataSpec) -> None:
        super().__init__()
        self.config, self.data = config, data
        self.autocast: torch.dtype | None = None
        """The lower precision that the backbone trains in, if any."""
        size, slots = config.latent_dim, claims(config, data)
        if (guided := sum(slots.values())) > size:
            raise UserError(f"The guides need {guided} latents, but there are {size}. Raise --latent-dim.")

        backbone_config, guide_configs = part_configs(config)
        self.set_size: int = backbone_config.members
        self.backbone: Backbone = backbone_class(config.backbone.name)(backbone_config, data, size)
        objective = find("objective", config.objective.name)
        objective_config = validated(objective.config_class, config.objective.settings, "objective")
        self.objective: Objective = objective(objective_config, data, size)
        guides, start = {}, 0
        for name, count in slots.items():
            layout = Layout(start, start + count, guided, size, self.set_size)
            guides[name] = find("guide", name)(guide_configs[name], data, layout)
            start += count
        self.guide = nn.ModuleDict(guides)
        self.guides: list[Guide] = list(guides.values())

        names = [dial.name for dial in self.dials()]
        if twice := [name for name in names if names.count(name) > 1]:
            raise UserError(f"Two dials would be called '{twice[0]}'. Drop one from --deform or --attrs.")

    @property
    def parts(self) -> list[Part]:
        return [self.backbone, self.objective, *self.guides]

    def adversaries(self) -> list[Adversary]:
        return [module for module in self.modules() if isinstance(module, Adversary)]

    def dials(self) -> list[Dial]:
        return [dial for guide in self.guides for dial in guide.dials()]

    def forward(self, batch: Batch, progress: Tensor) -> tuple[Terms, Step]:
        """Encode once, and gather every part's loss terms: Eq. 2, 4 or 8, negated."""
        for guide in self.guides:
            batch = guide.views(batch)
        with torch.autocast(batch.x.device.type, self.autocast, enabled=self.autocast is not None, cache_enabled=False):
            posterior = self.backbone.encode(batch.x)
            step = Step(batch, posterior, self.objective.draw(posterior), progress)
            terms = dict(self.backbone.losses(step))
        for part in self.parts[1:]:
            add_terms(terms, part.losses(step))
        return terms, step
