"""A backbone, an objective and any guides, composed into one module."""

from contextlib import AbstractContextManager
from dataclasses import replace

import torch
from torch import Tensor, nn

from gvae_cli.config.parts import parts_in
from gvae_cli.config.schema import RunConfig
from gvae_cli.core import (
    Adversary,
    Backbone,
    Batch,
    DataSpec,
    DecoderInput,
    Dial,
    ExportedLatents,
    Guide,
    Layout,
    ModelLatents,
    Objective,
    Part,
    Posterior,
    Step,
    Terms,
    UserError,
    add_terms,
)
from gvae_cli.model.density import Density
from gvae_cli.model.lending import Encoding, Lent
from gvae_cli.model.sharpness import Sharpness


class GuidedVae(nn.Module):
    """Its methods are where latents pass between the spaces of `core.spaces`."""

    def __init__(self, config: RunConfig, data: DataSpec) -> None:
        super().__init__()
        self.config, self.data = config, data
        self.autocast: torch.dtype | None = None
        """The lower precision that the backbone trains in, if any."""
        settings, size = config.plain(), config.latent_dim
        backbone, objective, *guides = parts_in(settings)
        slots, kept = [guide.claim(settings, data) for guide in guides], objective.claim(settings, data)
        self.guided = sum(slots)
        """How many latents, from the first on, are guided."""
        if self.guided + kept > size:
            who = f"The guides and {objective.name}" if kept else "The guides"
            raise UserError(f"{who} need {self.guided + kept} latents, but there are {size}. Raise --latent-dim.")

        self.backbone: Backbone = backbone.cls(backbone.config(settings), data, size)
        self.encoding = [Encoding(self.backbone)]
        """In a list, so that the backbone's weights are not stored twice."""
        self.objective: Objective = objective.cls(objective.config(settings), data, size)
        built, start = {}, 0
        for guide, count in zip(guides, slots, strict=True):
            layout = Layout(start, start + count, self.guided, size - kept)
            built[guide.name], start = guide.cls(guide.config(settings), data, layout), start + count
        self.guide = nn.ModuleDict(built)
        self.guides: list[Guide] = list(built.values())
        if steering := [guide.layout for guide in self.guides if guide.modulates]:
            self.backbone.modulate(slice(steering[0].start, steering[-1].stop))

        self.sharpness = Sharpness(config.train, data)
        self.density = Density(config.density, size) if config.density and data.set_size == 1 else None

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

    def shown(self, z: ModelLatents, batch: Batch | None = None) -> DecoderInput:
        for guide in self.guides:
            z = guide.shown(z, batch)
        return z

    def exported(self, posterior: Posterior) -> Posterior:
        for guide in self.guides:
            posterior = guide.exported(posterior)
        return posterior

    def imported(self, z: ExportedLatents) -> ModelLatents:
        for guide in reversed(self.guides):
            z = guide.imported(z)
        return z

    def edited(self, before: ExportedLatents, after: ExportedLatents) -> ModelLatents:
        for guide in reversed(self.guides):
            before, after = guide.imported(before), guide.edited(before, after)
        return after

    def encode(self, x: Tensor, draw: bool = False) -> Posterior:
        """[N, *shape] → exported latents. With `draw`, a sample stands in place of the mean."""
        posterior = self.backbone.encode(x[:, None])
        return self.exported(Posterior(posterior.sample() if draw else posterior.mean, posterior.logvar))

    def decode(self, z: ExportedLatents, draw: bool = False) -> Tensor:
        return self.render(self.imported(z), draw)

    def render(self, z: ModelLatents, draw: bool = False, like: Tensor | None = None) -> Tensor:
        """With `draw`, the backbone's private latents are sampled too, as they are for more examples `like` some."""
        shown = self.shown(self.objective.decodable(z))
        if like is not None:
            return self.backbone.generate_like(shown, like)
        return self.backbone.generate(shown) if draw else self.backbone.decode(shown)

    def precision(self, x: Tensor) -> AbstractContextManager[object]:
        return torch.autocast(x.device.type, self.autocast, enabled=self.autocast is not None, cache_enabled=False)

    def steps(self, batch: Batch, progress: Tensor, taught: bool = True) -> tuple[Step, Step]:
        """Encode once. Gives the step in model latents, and as the backbone sees it, in decoder input.

        Unless it is `taught`, the decoder is shown no true label or pose.
        """
        with self.precision(batch.x):
            posterior = self.backbone.encode(batch.x)
            step = Step(batch, posterior, self.objective.draw(posterior), progress)
            decoding = replace(step, z=self.shown(step.z, batch if taught else None))
        # Of a copy, since a cycle would keep the step's tensors alive.
        step.networks = decoding.networks = Lent(self.encoding[0], self.shown, self.precision, replace(decoding))
        return step, decoding

    def rebuilt(self, batch: Batch, means: ExportedLatents) -> Tensor:
        """Its examples, [S·K, *shape], from their means. A set's context holds too little, so all is used."""
        if self.data.set_size == 1:
            return self.decode(means)
        return self.steps(batch, batch.x.new_ones(()), taught=False)[1].reconstruction.image

    def elbo_terms(self, batch: Batch) -> tuple[Terms, Step]:
        """Eq. 1, negated, whatever the objective: its terms are unweighted, and none is auxiliary."""
        step, decoding = self.steps(batch, batch.x.new_ones(()), taught=False)
        return dict(self.backbone.losses(decoding)) | {"kl": self.objective.kl(step)}, step

    def forward(self, batch: Batch, progress: Tensor) -> tuple[Terms, Step]:
        """Every part's loss terms: Eq. 2, 4 or 8, negated."""
        for guide in self.guides:
            batch = guide.views(batch)
        step, decoding = self.steps(batch, progress)
        guided = [guide.losses(step) for guide in self.guides]  # First, so that what they decode joins the batch.
        with self.precision(batch.x):
            terms = dict(self.backbone.losses(decoding))
            add_terms(terms, self.backbone.auxiliary(decoding))
            add_terms(terms, self.sharpness(decoding))
        first, last = self.config.train.regularisation
        kl_weight = first if first == last else first + (last - first) * progress
        add_terms(terms, {name: kl_weight * value for name, value in self.objective.losses(step).items()})
        for each in guided:
            add_terms(terms, each)
        return terms, step.detach()
