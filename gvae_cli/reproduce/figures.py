"""What a figure can draw of a finished model."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
import torch
from PIL import Image
from pydantic import PositiveFloat, PositiveInt

from gvae_cli.core import Attribute, Config, Results, UserError, Words
from gvae_cli.data.dataset import Dataset
from gvae_cli.evaluation.audit import response_curves
from gvae_cli.evaluation.classifier import AttributeClassifier
from gvae_cli.evaluation.disentanglement import squared_correlations
from gvae_cli.evaluation.fid import pair_rows
from gvae_cli.model.counterfactual import Start, counterfactual
from gvae_cli.model.trained import Trained
from gvae_cli.render import pictures, plots, traversal
from gvae_cli.render.pictures import Panel
from gvae_cli.reproduce.baselines.acgan import AcGan
from gvae_cli.reproduce.baselines.closed_form import Pca
from gvae_cli.reproduce.jobs import Subject
from gvae_cli.reproduce.measures import class_ends, expect

TILE = 48


class Picture(Config):
    across: PositiveInt = 3
    """How many models stand side by side."""
    steps: PositiveInt = 7

    def check(self, data: Dataset) -> None:
        """Refuse, before any training, what would fail after it."""
        if not len(data.splits[data.held_out]):
            raise UserError(f"'{data.name}' has no held-out images to draw from.")

    @abstractmethod
    def __call__(self, subject: Subject, data: Dataset) -> Image.Image: ...

    def drawn(self, panels: list[Panel], data: Dataset) -> Image.Image:
        return pictures.draw([replace(panel, tile=TILE) for panel in panels], data.preprocess)


class Latents(Picture):
    """Figures 2, 3 and 9: test images, their reconstructions, and every latent swept from the first of them."""

    span: PositiveFloat = 2.0

    def __call__(self, subject: Subject, data: Dataset) -> Image.Image:
        trained, real = expect(subject, Trained), data.examples(data.pick(data.held_out, self.steps))
        start = Start(trained.encode(real).mean)
        choices = [dial for dial in trained.dials if dial.kind == "choice" and len(dial.slots) > 1]
        slots = [slot for slot in range(len(trained.names)) if trained.dial_at(slot) not in choices]
        sweeps = traversal.traversal(trained, start[:1], slots, self.steps, self.span)
        rows = {"original": real, "decoded": counterfactual(trained, start, {})}
        rows |= {each.title: each.images[0] for each in sweeps}
        panel = Panel("", list(rows.values()), labels=list(rows))
        return self.drawn([panel, *(traversal.each_class(trained, start[:2], dial) for dial in choices)], data)


class Attributes(Picture):
    """Figures 4, 5 and 9: each attribute's dial. A model with none shows the latent that follows it most closely."""

    images: PositiveInt = 5
    span: PositiveFloat = 3.0

    def __call__(self, subject: Subject, data: Dataset) -> Image.Image:
        trained = expect(subject, Trained)
        start = Start(trained.encode(data.examples(data.pick(data.held_out, self.images))).mean)
        return self.drawn([self.panel(trained, data, start, each) for each in trained.header.data.attributes], data)

    def panel(self, trained: Trained, data: Dataset, start: Start, attribute: Attribute) -> Panel:
        if dial := next((dial for dial in trained.dials if dial.name == attribute.name), None):
            if dial.kind == "choice" and len(dial.slots) > 1:
                return traversal.each_class(trained, start, dial)
            span = None if dial.kind == "linear" else self.span
            return traversal.sweep(trained, start, dial.slots[0], self.steps, span)
        rows, labels = data.pick("train", 5000), data.columns[attribute.name].values
        rows = rows[~np.isnan(labels[rows])]
        slot = int(squared_correlations(trained.encode(data.chunks(rows)).mean.numpy(), labels[rows, None]).argmax())
        panel = traversal.sweep(trained, start, slot, self.steps, self.span)
        return replace(panel, title=f"{panel.title}, which follows {attribute.name} best")


class Responses(Picture):
    """Figure 6: an attribute classifier's belief in each attribute as its latent runs from −3 to 3."""

    images: PositiveInt = 200

    def __call__(self, subject: Subject, data: Dataset) -> Image.Image:
        trained = expect(subject, Trained)
        curves: Results = {}
        classifier = AttributeClassifier(data, list(trained.header.data.attributes), trained.device)
        for dial in trained.dials:
            if dial.attribute and dial.kind == "choice":
                curves |= response_curves(trained, classifier, dial, self.images)
        if not curves:
            raise UserError("This figure needs the supervised guide, and attributes with classes.")
        return plots.response_curves(curves)


class Interpolation(Picture):
    """Figure 7: between two classes, moving all latents, the first `guided`, and the rest."""

    pairs: tuple[Words, ...]
    guided: PositiveInt

    def check(self, data: Dataset) -> None:
        for pair in self.pairs:
            pair_rows(data, data.splits[data.held_out], pair, 2)

    def __call__(self, subject: Subject, data: Dataset) -> Image.Image:
        panels = []
        for pair in self.pairs:
            sides = pair_rows(data, data.splits[data.held_out], pair, 2)
            ends, decode = class_ends(subject, data, sides)
            z = torch.cat(ends)
            images = decode(z) if isinstance(subject, AcGan) else data.examples(np.concatenate(sides))
            ways = traversal.ways_between(decode, z, images, self.guided, traversal.PARTS, self.steps)
            labels = ["all", f"z1-{self.guided}", "the rest"]
            panels.append(Panel(" to ".join(pair), [way.images[0] for way in ways], ways[0].captions, labels))
        return self.drawn(panels, data)


class Sketches(Picture):
    """Figure 8: draws from a PCA, or from a guide's own light decoder."""

    images: PositiveInt = 32

    def __call__(self, subject: Subject, data: Dataset) -> Image.Image:
        if isinstance(subject, Pca):
            z = torch.randn(self.images, subject.pca.n_components_, generator=torch.Generator().manual_seed(0))
            return self.drawn([pictures.sheet(subject.sketch(z))], data)
        trained = expect(subject, Trained)
        z = trained.network.imported(trained.prior(self.images, seed=0).to(trained.device))
        sketches = [each.cpu() for guide in trained.network.guides if (each := guide.sketch(z)) is not None]
        if not sketches:
            raise UserError("This figure needs a guide with a decoder of its own, such as the unsupervised one.")
        return self.drawn([pictures.sheet(each) for each in sketches], data)


PICTURES: dict[str, type[Picture]] = {
    "latents": Latents,
    "attributes": Attributes,
    "responses": Responses,
    "interpolation": Interpolation,
    "sketches": Sketches,
}
