"""Guides as plain modules, for somebody's own training loop."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gvae_cli.config.parts import Named
from gvae_cli.config.plan import defaults
from gvae_cli.config.preset import pick_preset
from gvae_cli.config.settings import merged
from gvae_cli.core import (
    Adversary,
    Batch,
    DataSpec,
    Dial,
    Guide,
    Layout,
    Posterior,
    Settings,
    Step,
    UserError,
    add_terms,
)
from gvae_cli.data.array_labels import as_column
from gvae_cli.data.traits import SAMPLE, traits_of

OWN_LOOP: dict[str, Settings] = {"supervised": {"teach": False, "saturate": False, "inhibition": "confusion"}}
"""Somebody's own decoder sees the model latents as they are, so nothing that changes them can be used."""


class Guidance(nn.Module):
    """A guide on the first latents of your own VAE. Add its parameters to your optimiser, and its loss to yours.

    `examples`, [N, C, H, W] or [N, F] in 0..1, and their `labels` describe the data. Other keywords are the
    guide's settings. Your decoder sees your latents as they are, so the settings that would change them are off.
    A `preset` is picked from the examples unless one is named.
    """

    def __init__(
        self,
        name: str,
        examples: Tensor,
        latent_dim: int,
        labels: Mapping[str, Any] | None = None,
        preset: str | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        arrays = {key: torch.as_tensor(each).cpu().numpy() for key, each in (labels or {}).items()}
        attributes = {
            key: as_column(each, None, key).describe(key, np.arange(len(each))) for key, each in arrays.items()
        }
        self.codes = {
            key: torch.tensor(np.unique(each[~np.isnan(each)])).float()
            for key, each in arrays.items()
            if attributes[key].classes
        }
        sample = examples[torch.linspace(0, len(examples) - 1, min(len(examples), SAMPLE)).long()].cpu()
        data = DataSpec(shape=examples.shape[1:], size=len(examples), attributes=tuple(attributes.values()))
        guide, traits = Named.of("guide", name), traits_of(sample)
        asked = guide.placed(OWN_LOOP.get(name, {}) | settings)
        chosen, _ = pick_preset(preset, traits)
        config = guide.config(merged(defaults(asked, [guide], chosen, data, traits).settings, asked))
        if (slots := guide.cls.claim(config, data)) > latent_dim:
            raise UserError(f"The guide needs {slots} latents, but there are {latent_dim}.")
        self.guide: Guide = guide.cls(config, data, Layout(0, slots, slots, latent_dim))
        self.guide.start_from(sample)
        self.viewed: Batch | None = None
        self.terms: dict[str, Tensor] = {}
        """The last call's loss, term by term."""

    @property
    def dials(self) -> Sequence[Dial]:
        return self.guide.dials()

    def views(self, x: Tensor) -> Tensor:
        """The batch to encode and reconstruct in place of `x`. Without it, there is no equivariance or alignment."""
        self.viewed = self.guide.views(Batch(x[:, None]))
        return self.viewed.x[:, 0]

    def numbered(self, name: str, label: Tensor) -> Tensor:
        if name not in self.codes:
            return label.float()
        same = label[:, None] == self.codes[name].to(label.device)
        return torch.where(same.any(1), same.float().argmax(1), torch.nan)

    def forward(
        self, x: Tensor, mean: Tensor, logvar: Tensor, z: Tensor, labels: Mapping[str, Tensor] | None = None
    ) -> Tensor:
        """The guide's loss, in nats an image. Any adversary's loss is in it, and reaches only that adversary."""
        numbered = {name: self.numbered(name, each) for name, each in (labels or {}).items()}
        batch, self.viewed = replace(self.viewed or Batch(x), x=x[:, None], labels=numbered), None
        step = Step(batch, Posterior(mean, logvar), z)
        adversaries = nn.ModuleList(each for each in self.guide.modules() if isinstance(each, Adversary))
        adversaries.requires_grad_(False)
        terms = self.guide.losses(step)
        adversaries.requires_grad_(True)
        for adversary in adversaries:
            add_terms(terms, adversary(step.detach()))
        self.terms = {name: value.detach() for name, value in terms.items()}
        return torch.stack(list(terms.values())).sum()
