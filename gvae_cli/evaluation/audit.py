"""Turns each dial on held-out images, and sees what happens."""

import math

import numpy as np
import torch
from torch import Tensor

from gvae_cli.core import POSES, Attribute, Dial, Results, pose_matrix, warp
from gvae_cli.data.dataset import Dataset
from gvae_cli.evaluation.classifier import AttributeClassifier
from gvae_cli.evaluation.heldout import agreement
from gvae_cli.evaluation.leakage import MOST_CLASSES
from gvae_cli.model.counterfactual import Start, counterfactual
from gvae_cli.model.trained import Trained

IMAGES = 2000
CURVE = np.round(np.arange(-30, 31) / 10, 1)
TURN = 1.5
"""How far a pose dial is turned, in latent units."""


def audited_attributes(trained: Trained, data: Dataset) -> list[Attribute]:
    """The model's attributes that the data has, and the data's others, so that side effects show."""
    rows = data.splits["train"]
    found = {
        name: column.describe(name, rows)
        for name, column in data.columns.items()
        if len(column.classes) <= MOST_CLASSES and column.varies(rows)
    }
    found |= {
        each.name: each
        for each in trained.header.data.attributes
        if each.name in found and data.labels(each) is not None
    }
    return list(found.values())


def response_curves(trained: Trained, classifier: AttributeClassifier, dial: Dial, count: int) -> Results:
    """Figure 6: the classifier's mean belief in a slot's class as it runs from −3 to 3, with all else random."""
    start, curves = Start(trained.prior(count, seed=0)), {"z": CURVE.tolist()}
    for column, (slot, name) in enumerate(zip(dial.slots, dial.slot_names, strict=True), -len(dial.slots)):
        curves[f"z{slot + 1} {name}"] = curve = []
        for value in CURVE:
            images = counterfactual(trained, start, {slot + 1: value})
            curve.append(float(classifier.beliefs(images)[dial.name][:, column].mean()))
    return curves


class Audit:
    def __init__(self, trained: Trained, data: Dataset) -> None:
        self.trained = trained
        self.attributes = {each.name: each for each in audited_attributes(trained, data)}
        self.classifier = AttributeClassifier(data, list(self.attributes.values()), trained.device)
        rows = data.pick(data.held_out, min(IMAGES, 2**25 // trained.header.data.values))
        real = data.examples(rows)
        self.start = Start.of(trained, real)
        self.rebuilt = counterfactual(trained, self.start, {})
        self.labels = {
            name: labels[rows] for name, each in self.attributes.items() if (labels := data.labels(each)) is not None
        }
        self.on_real, self.before = self.classifier(real), self.classifier(self.rebuilt)

    def classifier_scores(self) -> Results:
        """How far to trust the classifier, on real images and on the model's reconstructions of them."""
        scores = {}
        for name, labels in self.labels.items():
            if (known := ~np.isnan(labels)).any():
                continuous = not self.attributes[name].classes
                scores[name] = {
                    "method": self.classifier.method(name),
                    "real": agreement(self.on_real[name][known], labels[known], continuous),
                    "reconstructed": agreement(self.before[name][known], labels[known], continuous),
                }
        return scores

    def side_effects(self, dial: Dial, after: dict[str, np.ndarray]) -> Results:
        """For each other attribute, the share of images whose class changes, or its mean change in SDs."""
        return {
            name: {"changed": float(np.mean(after[name] != self.before[name]))}
            if each.classes
            else {"moved": float(np.abs(after[name] - self.before[name]).mean() / each.std)}
            for name, each in self.attributes.items()
            if name != dial.name
        }

    def attribute_dial(self, dial: Dial) -> Results:
        """Set each image to another class than its own, or to another image's value."""
        random, labels = np.random.default_rng(0), self.labels[dial.name]
        own = np.where(np.isnan(labels), self.on_real[dial.name], labels)
        if dial.classes:
            wanted = ((own + random.integers(1, len(dial.classes), len(own))) % len(dial.classes)).astype(int)
            values = [dial.classes[index] for index in wanted]
        else:
            values = (wanted := random.permutation(own)).tolist()
        after = self.classifier(counterfactual(self.trained, self.start, {dial.name: values}))
        if dial.classes:
            effect = {"flipped": float(np.mean(after[dial.name] == wanted))}
        else:
            effect = {"median_miss": float(np.median(np.abs(after[dial.name] - wanted)))}
        curves = response_curves(self.trained, self.classifier, dial, max(24, 192 // len(dial.slots)))
        return effect | {"side_effects": self.side_effects(dial, after), "curves": curves}

    def pose_dial(self, dial: Dial) -> Results:
        """Compare turning the dial with really warping the image: 1 is the same, and 0 no better than no change."""
        (slot,) = dial.slots
        change = torch.where((own := self.start.z[:, slot]) > 0, -TURN, TURN)
        turned = counterfactual(self.trained, self.start, {slot + 1: own + change})
        matrix = pose_matrix({dial.name: change * self.pose_unit(dial)})
        if dial.name not in ("x", "y"):
            centre = torch.stack([self.position("x"), self.position("y")], dim=1)[..., None]
            matrix[:, :, 2:] = centre - matrix[:, :, :2] @ centre
        warped = warp(self.rebuilt, matrix)
        explained = 1 - (turned - warped).square().sum() / (self.rebuilt - warped).square().sum().clamp(min=1e-9)
        return {"like_a_warp": float(explained), "side_effects": self.side_effects(dial, self.classifier(turned))}

    def pose_unit(self, dial: Dial) -> float:
        """One latent unit in radians, half-widths and so on."""
        return dial.unit * {"°": math.pi / 180, "px": 2 / self.rebuilt.shape[-1]}.get(dial.suffix, 1)

    def position(self, axis: str) -> Tensor:
        dial = next((dial for dial in self.trained.dials if dial.name == axis and not dial.attribute), None)
        return torch.zeros(len(self.start)) if dial is None else self.start.z[:, dial.slots[0]] * self.pose_unit(dial)

    def turn(self, dial: Dial) -> Results:
        if dial.attribute and dial.name in self.labels:
            return self.attribute_dial(dial)
        return self.pose_dial(dial) if not dial.attribute and dial.name in POSES else {}
