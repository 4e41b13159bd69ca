"""Guides as plain modules, for somebody's own training loop."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gvae_cli.core import Adversary, Batch, DataSpec, Dial, Guide, Layout, Posterior, Step, UserError, add_terms
from gvae_cli.data.load import position_spread
from gvae_cli.data.sources.numpy_files import as_column
from gvae_cli.engine.registry import find
from gvae_cli.engine.settings import merged, validated


class Guidance(nn.Module):
    """A guide on the first latents of your own VAE. Add its parameters to your optimiser, and its loss to yours.

    `examples`, [N, C, H, W] or [N, F] in 0..1, and their `labels` describe the data. Other keywords are the
    guide's settings. Your decoder sees your latents as they are, so the settings that would change them are off.
    """

    def __init__(
        self, name: str, examples: Tensor, latent_dim: int, labels: Mapping[str, Any] | None = None, **settings: Any
    ) -> None:
        super().__init__()
        arrays = {key: torch.as_tensor(each).cpu().numpy() for key, each in (labels or {}).items()}
        attributes = {key: as_column(each, None).describe(key, np.arange(len(each))) for key, each in arrays.items()}
        self.codes = {
            key: torch.tensor(np.unique(each[~np.isnan(each)])).float()
            for key, each in arrays.items()
            if attributes[key].classes
        }
        sample = examples[torch.linspace(0, len(examples) - 1, min(len(examples), 500)).long()].cpu()
        spread = position_spread(sample) if examples.dim() == 4 else 0
        data = DataSpec(
            shape=examples.shape[1:], size=len(examples), attributes=tuple(attributes.values()), position_spread=spread
        )
        guide = find("guide", name)
        config = validated(guide.config_class, merged(guide.defaults("fast", data), guide.standalone, settings))
        if (slots := guide.claim(config, data)) > latent_dim:
            raise UserError(f"The guide needs {slots} latents, but there are {latent_dim}.")
        self.guide: Guide = guide(config, data, Layout(0, slots, slots, latent_dim))
        self.guide.start_from(sample)
        self.notes: dict[str, Tensor] = {}
        self.terms: dict[str, Tensor] = {}
        """The last call's loss, term by term."""

    @property
    def dials(self) -> Sequence[Dial]:
        return self.guide.dials()

    def views(self, x: Tensor) -> Tensor:
        """The batch to encode and reconstruct in place of `x`. Without it, there is no equivariance or alignment."""
        batch = self.guide.views(Batch(x[:, None]))
        self.notes = batch.notes
        return batch.x[:, 0]

    def numbered(self, name: str, label: Tensor) -> Tensor:
        if name not in self.codes:
            return label.float()
        same = label[:, None] == self.codes[name].to(label.device)
        return torch.where(same.any(1), same.float().argmax(1), torch.nan)

    def forward(
        self, x: Tensor, mean: Tensor, logvar: Tensor, z: Tensor, labels: Mapping[str, Tensor] | None = None
    ) -> Tensor:
        """The guide's loss, in nats an image. Any adversary's loss is in it, and reaches only that adversary."""
        batch = Batch(
            x[:, None], {name: self.numbered(name, each) for name, each in (labels or {}).items()}, self.notes
        )
        step, self.notes = Step(batch, Posterior(mean, logvar), z), {}
        adversaries = nn.ModuleList(each for each in self.guide.modules() if isinstance(each, Adversary))
        adversaries.requires_grad_(False)
        terms = self.guide.losses(step)
        adversaries.requires_grad_(True)
        for adversary in adversaries:
            add_terms(terms, adversary(step.detach()))
        self.terms = {name: value.detach() for name, value in terms.items()}
        return torch.stack(list(terms.values())).sum()
