"""A backbone, an objective and any guides, composed into one module."""

from dataclasses import replace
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
    Posterior,
    Settings,
    Step,
    Terms,
    UserError,
    add_terms,
)
from gvae_cli.engine.backbones import backbone_class
from gvae_cli.engine.config import RunConfig
from gvae_cli.engine.registry import find
from gvae_cli.engine.settings import validated


def configured(part: Any, settings: Settings, section: str) -> tuple[Any, Any]:
    """A part's class, with its own config."""
    return part, validated(part.config_class, settings, section)


def guides_of(config: RunConfig) -> dict[str, tuple[Any, Any]]:
    return {name: configured(find("guide", name), own, f"guide.{name}") for name, own in config.guide.items()}


def claims(config: RunConfig, data: DataSpec) -> dict[str, int]:
    """How many slots each guide takes."""
    return {name: guide.claim(own, data) for name, (guide, own) in guides_of(config).items()}


def objective_of(config: RunConfig) -> tuple[Any, Any]:
    return configured(find("objective", config.objective.name), config.objective.settings, "objective")


def reserved(config: RunConfig, data: DataSpec) -> int:
    """How many slots the objective takes."""
    objective, own = objective_of(config)
    return objective.claim(own, data)


class Model(nn.Module):
    def __init__(self, config: RunConfig, data: DataSpec) -> None:
        super().__init__()
        self.config, self.data = config, data
        self.autocast: torch.dtype | None = None
        """The lower precision that the backbone trains in, if any."""
        size, slots, kept = config.latent_dim, claims(config, data), reserved(config, data)
        self.guided = sum(slots.values())
        """How many latents, from the first on, are guided."""
        if self.guided + kept > size:
            who = f"The guides and {config.objective.name}" if kept else "The guides"
            raise UserError(f"{who} need {self.guided + kept} latents, but there are {size}. Raise --latent-dim.")

        backbone, own = configured(backbone_class(config.backbone.name), config.backbone.settings, "backbone")
        self.backbone: Backbone = backbone(own, data, size)
        objective, own = objective_of(config)
        self.objective: Objective = objective(own, data, size)
        guides, start = {}, 0
        for name, (guide, own) in guides_of(config).items():
            guides[name] = guide(own, data, Layout(start, start + slots[name], self.guided, size - kept))
            start += slots[name]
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
        return [dial for guide in self.guides for dial in guide.dials()] + self.objective.dials()

    def shown(self, z: Tensor, batch: Batch | None = None) -> Tensor:
        for guide in self.guides:
            z = guide.shown(z, batch)
        return z

    def exported(self, posterior: Posterior) -> Posterior:
        for guide in self.guides:
            posterior = guide.exported(posterior)
        return posterior

    def encode(self, x: Tensor, draw: bool = False) -> Posterior:
        """[N, *shape] → the latents that users see. With `draw`, a sample stands in place of the mean."""
        posterior = self.backbone.encode(x[:, None])
        return self.exported(Posterior(posterior.sample() if draw else posterior.mean, posterior.logvar))

    def decode(self, z: Tensor, draw: bool = False) -> Tensor:
        """The way back. With `draw`, the backbone's private latents are sampled too."""
        for guide in reversed(self.guides):
            z = guide.imported(z)
        return (self.backbone.generate if draw else self.backbone.decode)(self.shown(self.objective.decodable(z)))

    def backbone_losses(self, step: Step) -> Terms:
        return dict(self.backbone.losses(replace(step, z=self.shown(step.z, step.batch if self.training else None))))

    def forward(self, batch: Batch, progress: Tensor) -> tuple[Terms, Step]:
        """Encode once, and gather every part's loss terms: Eq. 2, 4 or 8, negated."""
        for guide in self.guides:
            batch = guide.views(batch)
        with torch.autocast(batch.x.device.type, self.autocast, enabled=self.autocast is not None, cache_enabled=False):
            posterior = self.backbone.encode(batch.x)
            step = Step(batch, posterior, self.objective.draw(posterior), progress)
            terms = self.backbone_losses(step)
        first, last = self.config.train.regularisation
        weight = first if first == last else first + (last - first) * progress
        add_terms(terms, {name: weight * value for name, value in self.objective.losses(step).items()})
        for guide in self.guides:
            add_terms(terms, guide.losses(step))
        return terms, step.detach()
