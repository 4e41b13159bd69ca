"""The Neural Statistician (Edwards and Storkey, 2017): a context c for each set, a private z for each image."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from gvae_backbones.centring import FARTHEST, PLACES, Centring, jittered
from gvae_backbones.statistician_networks import (
    HIDDEN,
    Conditional,
    dense,
    gaussian_kl,
    paper_decoder,
    paper_encoder,
    small_decoder,
    small_encoder,
)
from gvae_backbones.template import TemplateDecoder
from gvae_cli.core import (
    Backbone,
    BackboneConfig,
    DataSpec,
    GaussianHead,
    Posterior,
    Recipe,
    Reconstruction,
    Settings,
    Step,
    Terms,
    UserError,
)

TEMPLATE_KL = 0.2
"""Its weight in training. At 1, what a set shares would leak into the private latents, which drawing can't infer."""


class StatisticianConfig(BackboneConfig):
    network: Literal["small", "paper"] = "small"
    """Ours, or the published one, which takes 28 pixels."""
    set_size: int = Field(2, ge=2)
    """Images in a training set."""
    width: PositiveInt = 32
    """Channels in the small encoder's first stage."""
    private_dim: PositiveInt = 16
    """Each image's own latents."""
    set_dropout: float = Field(0.0, ge=0, lt=1)
    """The chance that a member other than the first is left out of a set's pooling."""
    decoded: float = Field(0.25, gt=0, le=1)
    """The share of a training batch that is decoded: an unbiased estimate of the bound, for less work."""
    sphere: bool = True
    """Whether all contexts share one variance and one length, so that KL ranks them by angle."""
    centre: bool = False
    """Whether the ink is centred and scaled by its moments, which needs a plain background. Its place is kept too."""
    jitter: NonNegativeFloat = 0.0
    """A factor on the random warps under which the context's encoder sees training images."""
    template: bool = False
    """Whether a set's images are drawn as bent copies of a template of its own, which keeps their strokes."""
    turned: bool = False
    """Whether few-shot scores add up all eight turns and mirrors of each image, if training had them as classes."""

    @property
    def members(self) -> int:
        return self.set_size


def class_sizes(data: DataSpec) -> list[int]:
    """Of the classes that sets are made of, from the smallest up."""
    return sorted(filter(None, next((each.counts for each in data.attributes if each.classes), ()))) or [2]


@dataclass
class SetReconstruction(Reconstruction):
    kls: Terms
    """Of the latents that the backbone keeps to itself, summed over the decoded images."""


class NeuralStatistician(Backbone):
    """Models sets of one class; its context is what few-shot classification compares."""

    config_class = StatisticianConfig
    data_defaults: ClassVar[Settings] = {"hold_out_classes": True, "test_share": 0.25, "class_folders": 0}

    def __init__(self, config: StatisticianConfig, data: DataSpec, latent_dim: int) -> None:
        super().__init__(config, data, latent_dim)
        paper, private = config.network == "paper", config.private_dim
        if paper and data.shape[1:] != (28, 28):
            raise UserError("The paper's Neural Statistician takes 28x28 images. Pass --image-size 28.")
        self.shared, features = paper_encoder(data) if paper else small_encoder(data, config.width)
        self.member = dense(features, HIDDEN)
        self.statistic = nn.Sequential(dense(HIDDEN + 1, HIDDEN), dense(HIDDEN, HIDDEN)) if paper else None
        self.context_head = GaussianHead(HIDDEN, latent_dim)
        self.shared_logvar = nn.Parameter(torch.tensor(-1.0)) if config.sphere else None
        self.centring = Centring(radius=0.65) if config.centre else None
        self.placing = nn.Linear(len(PLACES), HIDDEN, bias=False) if config.centre else None
        if self.placing is not None:
            nn.init.zeros_(self.placing.weight)
        self.template = TemplateDecoder(data.shape, latent_dim, private, config.centre) if config.template else None
        if self.template is None:
            self.inference = Conditional(features + HIDDEN * config.centre + latent_dim, private, deep=paper)
            self.private_prior = Conditional(latent_dim, private, deep=paper)
            self.observation = (paper_decoder if paper else small_decoder)(data, private + latent_dim)

    def start_from(self, examples: Tensor) -> None:
        if self.centring is not None:
            self.centring.fit(examples)
        if self.template is not None:
            self.template.start_from(examples)

    @property
    def matches_turned(self) -> bool:
        return self.config.turned and self.data.turns == 8

    @classmethod
    def defaults(cls, recipe: Recipe, data: DataSpec) -> Settings:
        if recipe == "paper":
            return {"network": "paper", "set_size": 5, "set_dropout": 0.5, "decoded": 1, "sphere": False}
        sizes = class_sizes(data)
        set_size = min(4, max(2, sizes[len(sizes) // 10]))  # A class that can't fill a set is left out.
        return {"set_size": set_size, "decoded": 0.1, "jitter": 1, "template": True, "private_dim": 32, "turned": True}

    @classmethod
    def run_defaults(cls, recipe: Recipe, data: DataSpec) -> Settings:
        if recipe == "paper":
            train = {"epochs": 300, "batch_size": 16, "lr": 1e-3, "clip": 0.5}
            return {"latent_dim": 512, "train": train, "data": {"augment": {"dilate": True, "binarise": True}}}
        cost = max(1, math.prod(data.shape[1:]) / 32**2)
        sets = 8 * max(2, min(round(16 / cost), len(class_sizes(data)) * data.turns // 8))
        steps = min(4400, 100 * math.ceil(5600 / (cost * sets)))
        rates = {"optimiser": "muon", "lr": 8e-3, "weight_decay": 0.1, "cooldown": 0.7, "l1": 1}
        return {"latent_dim": 64, "train": {"steps": steps, "batch_size": sets} | rates, "data": {"neighbours": 6}}

    def described(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """[N, C, H, W] → the features that q(z | x, c) needs, and those that are pooled, [N, HIDDEN]."""
        jitter = self.config.jitter * self.training
        if self.centring is None or self.placing is None:
            features = self.shared(jittered(x, jitter) if jitter else x)
            return features, self.member(features)
        places = self.centring.places(x)
        features = self.shared(self.centring.centred(x, places, jitter))
        embedded = self.member(features) + self.placing(places.clamp(-FARTHEST, FARTHEST))
        return torch.cat([features, embedded], dim=1), embedded

    def embed(self, x: Tensor) -> Tensor:
        return self.described(x)[1]

    def pool(self, embedded: Tensor) -> Posterior:
        """q(c | D): [S, K, HIDDEN] → [S, D]"""
        kept = torch.ones_like(embedded[..., :1])
        if self.training and self.config.set_dropout:
            kept[:, 1:].bernoulli_(1 - self.config.set_dropout)
        count = kept.sum(1)
        pooled = (kept * embedded).sum(1) / count
        if self.statistic is not None:
            pooled = self.statistic(torch.cat([pooled, count], dim=1))
        mean, logvar = self.context_head(pooled)
        if self.shared_logvar is None:
            return Posterior(mean, logvar)
        return Posterior(F.normalize(mean) * math.sqrt(self.latent_dim), self.shared_logvar.expand_as(mean))

    def encode(self, x: Tensor) -> Posterior:
        sets = x.shape[:2]
        features, embedded = self.described(x.flatten(0, 1))
        context, alone = self.pool(embedded.unflatten(0, sets)), self.pool(embedded[:, None])
        members = Posterior(alone.mean.unflatten(0, sets), alone.logvar.unflatten(0, sets))
        return Posterior(context.mean, context.logvar, members, features.unflatten(0, sets))

    def reconstruct(self, step: Step) -> SetReconstruction:
        assert step.posterior.features is not None
        sets, members = step.batch.x.shape[:2]
        if self.training:
            sets = max(2, round(sets * self.config.decoded))
        x, features = step.batch.x[:sets].flatten(0, 1), step.posterior.features[:sets].flatten(0, 1)
        if self.template is not None:
            made = self.template.explain(step.batch.x[:sets], step.z[:sets])
            weight = TEMPLATE_KL if self.training else 1
            return SetReconstruction(
                made.logits, x, {"template_kl": weight * made.template_kl, "private_kl": made.private_kl}
            )
        context = step.z[:sets, None].expand(-1, members, -1).flatten(0, 1)
        private = self.inference(torch.cat([features, context], dim=1))
        logits = self.observation(torch.cat([private.sample(), context], dim=1)).float()
        return SetReconstruction(logits, x, {"private_kl": gaussian_kl(private, self.private_prior(context))})

    def losses(self, step: Step) -> Terms:
        """−R and L of the bound R − C − L, for each image. C is the objective's."""
        made = step.reconstruction if step.networks else self.reconstruct(step)
        assert isinstance(made, SetReconstruction)
        error = F.binary_cross_entropy_with_logits(made.logits, made.target, reduction="sum")
        return {name: total / len(made.target) for name, total in ({"reconstruction": error} | made.kls).items()}

    def drawn(self, z: Tensor, draw: bool, examples: Tensor | None = None) -> Tensor:
        if self.template is not None:
            return self.template(z, draw, examples).sigmoid()
        prior = self.private_prior(z)
        return self.observation(torch.cat([prior.sample() if draw else prior.mean, z], dim=1)).float().sigmoid()

    def decode(self, z: Tensor) -> Tensor:
        return self.drawn(z, draw=False)

    def generate(self, z: Tensor) -> Tensor:
        return self.drawn(z, draw=True)

    def generate_like(self, z: Tensor, examples: Tensor) -> Tensor:
        return self.drawn(z, True, examples)
