"""Puts excitation and inhibition together for every attribute (Eq. 8)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from gvae_cli.core import (
    Attribute,
    Batch,
    DataSpec,
    Dial,
    Guide,
    Layout,
    Posterior,
    Recipe,
    Settings,
    Step,
    Terms,
    UserError,
    add_terms,
)
from gvae_plugins.guides.supervised.config import SupervisedConfig
from gvae_plugins.guides.supervised.embedding import EmbeddingExcitation
from gvae_plugins.guides.supervised.erasure import Eraser
from gvae_plugins.guides.supervised.excitation import SlotExcitation, Slots
from gvae_plugins.guides.supervised.following import Follower
from gvae_plugins.guides.supervised.inhibition import Inhibitor
from gvae_plugins.guides.supervised.read_back import read_back_loss
from gvae_plugins.guides.supervised.target import Target
from gvae_plugins.guides.supervised.teaching import TAUGHT, Taught

MOST_CLASS_SLOTS = 32


def is_embedded(attribute: Attribute, data: DataSpec) -> bool:
    """Whether an attribute has too many classes for a slot each, or is what makes a set a set."""
    makes_sets = data.set_size > 1 and attribute == next((each for each in data.attributes if each.classes), None)
    return makes_sets or len(attribute.classes) > MOST_CLASS_SLOTS


class Supervised(Guide):
    """Excitation and inhibition: a dial for each labelled attribute."""

    config_class = SupervisedConfig

    def __init__(self, config: SupervisedConfig, data: DataSpec, layout: Layout) -> None:
        super().__init__(config, data, layout)
        sets = data.set_size > 1
        if sets and len(data.attributes) > 1:
            raise UserError("A set shares only its class, so this backbone takes one attribute. Name one in --attrs.")
        if config.episodic and not sets:
            raise UserError("Episodic excitation needs a backbone that takes sets, such as neural-statistician.")
        self.exciters: list[Slots | EmbeddingExcitation] = []
        self.inhibitors: list[Inhibitor] = []
        start, forms = layout.start, set(config.inhibition)
        for attribute in data.attributes:
            if is_embedded(attribute, data):
                target = Target(attribute, data, config.balance and not sets, data.turns if sets else 1)
                self.exciters.append(EmbeddingExcitation(config, target, start))
            else:
                target = Target(attribute, data, config.balance)
                self.exciters.append(
                    (TAUGHT[attribute.kind] if config.teach else SlotExcitation)(config, target, start)
                )
            slots = self.exciters[-1].slots
            start, spared = slots.stop, slots if config.inhibited == "rest" else range(layout.free)
            if forms & {"reversed", "confusion"} and len(spared) < layout.total:
                self.inhibitors.append(
                    Inhibitor(target, spared, layout.total, "reversed" in forms, config.adversary_width)
                )
        self.taught = [exciter for exciter in self.exciters if isinstance(exciter, Taught)]
        self.heads = nn.ModuleList([*self.exciters, *self.inhibitors])
        self.steering = [slot for exciter in self.taught for slot in exciter.slots]
        self.follower = None
        if config.follow and self.taught and layout.free < layout.total:
            self.follower = Follower(len(self.steering), layout.total - layout.free)
        self.eraser = None
        if "erasure" in config.inhibition and layout.free < layout.total:
            self.eraser = Eraser(layout.total - layout.free, self.condition(torch.zeros(1, layout.total)).shape[1])

    @classmethod
    def defaults(cls, recipe: Recipe, data: DataSpec) -> Settings:
        sets = data.set_size > 1
        if recipe == "paper":
            paper = {
                "head": "mlp",
                "weight": 200,
                "balance": False,
                "saturate": False,
                "inhibition": "reversed",
                "inhibited": "rest",
                "inhibition_weight": 200,
                "adversary_width": 32,
            }
            return paper | (
                {"embedding_dim": 256, "mixup": True, "weight": 100, "inhibition_weight": 1} if sets else {}
            )
        if sets:
            return {"embedding_dim": 64, "weight": 0, "episodic": 500, "pairs": True, "inhibition": "none"}
        # Excitation must hold its own against reconstruction, which grows with the image and more so with its channels.
        channels = math.prod(data.shape[:-2])
        return {"weight": round(10 * max(1, data.values / 1024) * channels)}

    @classmethod
    def claim(cls, config: SupervisedConfig, data: DataSpec) -> int:
        if not data.attributes:
            raise UserError(
                "The supervised guide needs labels with at least two values, and this data has none. "
                "Put the images in a folder for each class, pass --labels, or use --guide unsupervised."
            )
        return sum(
            config.embedding_dim if is_embedded(attribute, data) else Target(attribute, data, config.balance).outputs
            for attribute in data.attributes
        )

    @property
    def modulates(self) -> bool:
        return self.config.film and bool(self.taught)

    def dials(self) -> list[Dial]:
        """Where the latents follow, a binary dial's level counts from its classes' typical one."""

        def typical(dial: Dial) -> Dial:
            if self.follower is None or len(dial.classes) != 2 or dial.slots[0] not in self.steering:
                return dial
            level = float(self.follower.levels[self.steering.index(dial.slots[0])])
            return dial.model_copy(update={"on": level * dial.on, "off": level * dial.off})

        return [typical(exciter.dial()) for exciter in self.exciters]

    def shown(self, z: Tensor, batch: Batch | None = None) -> Tensor:
        for exciter in self.exciters:
            if isinstance(exciter, Slots):
                z = exciter.shown(z, batch)
        return z

    def condition(self, z: Tensor) -> Tensor:
        """What the slots say of the attributes, bounded so that a dial turned too far does no harm."""
        return torch.cat(
            [exciter.summary(z[:, exciter.slots.start : exciter.slots.stop]) for exciter in self.exciters], dim=1
        )

    def finish(self, encode: Callable[[], Posterior], steps: int) -> None:
        if self.eraser is None and self.follower is None:
            return
        posterior = encode()
        unguided = Posterior(self.layout.unguided(posterior.mean), self.layout.unguided(posterior.logvar))
        if self.follower is not None:
            typical = [exciter.typical(exciter.own(posterior.mean)) for exciter in self.taught]
            self.follower.fit(torch.cat(typical, dim=1), unguided.mean)
        if self.eraser is not None:
            self.eraser.fit(unguided, self.condition(posterior.mean), self.config.restraint, steps)

    def exported(self, posterior: Posterior) -> Posterior:
        if self.eraser is None:
            return posterior
        mean, logvar, layout = posterior.mean, posterior.logvar, self.layout
        erased, stretch = self.eraser(layout.unguided(mean), self.condition(mean))
        stretched = self.eraser.used * (layout.unguided(logvar) + 2 * stretch)
        return Posterior(layout.with_unguided(mean, erased), layout.with_unguided(logvar, stretched))

    def imported(self, z: Tensor) -> Tensor:
        if self.eraser is None:
            return z
        return self.layout.with_unguided(z, self.eraser.inverse(self.layout.unguided(z), self.condition(z)))

    def edited(self, before: Tensor, after: Tensor) -> Tensor:
        """A taught decoder is given the model's own latents as they were, unless they are to `follow`.

        Erased latents are independent of the attributes, so to hold those would drag along all that goes with one.
        """
        if not self.taught:
            return self.imported(after)
        held = self.layout.unguided(self.imported(self.layout.with_unguided(before, self.layout.unguided(after))))
        if self.follower is not None:
            held = held + self.follower((after - before)[:, self.steering])
        return self.layout.with_unguided(after, held)

    def losses(self, step: Step) -> Terms:
        """The sum over attributes in Eq. 8, negated, and our read-back."""
        terms: Terms = {}
        for exciter in self.exciters:
            add_terms(terms, exciter.losses(step))
        if self.taught and self.config.read_back:
            terms["read_back"] = self.config.read_back * self.config.weight * read_back_loss(step, self.taught)
        for inhibitor in self.inhibitors if self.training else ():
            add_terms(terms, {"inhibition": self.config.inhibition_weight * inhibitor.penalty(step)})
        return terms
