"""Guides as plain modules, for somebody's own training loop."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from gvae_cli.api.inputs import as_numpy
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


def as_label_array(labels: Any) -> np.ndarray:
    """Numbers with NaN where one is missing, or words with a blank."""
    values = pd.Series(np.array(labels, object) if isinstance(labels, list | tuple) else as_numpy(labels))
    if any(isinstance(each, str) for each in values):
        return values.fillna("").to_numpy(str)
    return values.to_numpy(np.float32, na_value=np.nan)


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
        arrays = {key: as_label_array(each) for key, each in (labels if labels is not None else {}).items()}
        columns = {key: as_column(each, None, key) for key, each in arrays.items()}
        attributes = {key: column.describe(key, np.arange(len(column.values))) for key, column in columns.items()}
        self.codes = {
            key: dict(zip(arrays[key].tolist(), column.values.tolist(), strict=True))
            for key, column in columns.items()
            if column.classes
        }
        """Each label, as it was given → its class's index."""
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
    def dials(self) -> dict[str, Dial]:
        return {dial.name: dial for dial in self.guide.dials()}

    def views(self, x: Tensor) -> Tensor:
        """The batch to encode and reconstruct in place of `x`. Without it, there is no equivariance or alignment."""
        self.viewed = self.guide.views(Batch(x[:, None]))
        return self.viewed.x[:, 0]

    def numbered(self, name: str, label: Any, device: torch.device) -> Tensor:
        if name not in self.codes:
            return (
                label.float() if isinstance(label, Tensor) else torch.tensor(as_label_array(label)).float().to(device)
            )
        return torch.tensor(
            [self.codes[name].get(each, np.nan) for each in as_label_array(label).tolist()], device=device
        )

    def forward(
        self, x: Tensor, mean: Tensor, logvar: Tensor, z: Tensor, labels: Mapping[str, Any] | None = None
    ) -> Tensor:
        """The guide's loss, in nats an image. Any adversary's loss is in it, and reaches only that adversary."""
        numbered = {
            name: self.numbered(name, each, x.device) for name, each in (labels if labels is not None else {}).items()
        }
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
