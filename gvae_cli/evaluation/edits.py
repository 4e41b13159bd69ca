"""Sets a dial on held-out images, and measures each result against the image that it came from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from gvae_cli.core import Attribute, Dial, Results, gaps
from gvae_cli.data.dataset import Dataset
from gvae_cli.evaluation import bootstrap
from gvae_cli.evaluation.bootstrap import Bootstrap
from gvae_cli.evaluation.classifier import AttributeClassifier, audited_attributes
from gvae_cli.evaluation.heldout import mean_image_error
from gvae_cli.evaluation.poses import TURN, turned_and_warped
from gvae_cli.model.counterfactual import Start, counterfactual
from gvae_cli.model.trained import Trained

IMAGES, BLENDED_IMAGES, FEWEST = 2000, 1000, 100
"""A blended edit takes several tries, so fewer are made; and fewer again of large images."""
Readings = dict[str, np.ndarray]


def squared_errors(images: Tensor, others: Tensor) -> np.ndarray:
    return gaps.squared_errors(images, others).double().numpy()


def as_values(dial: Dial, labels: np.ndarray) -> list[str] | list[float]:
    return [dial.classes[int(index)] for index in labels] if dial.classes else labels.tolist()


@dataclass(frozen=True)
class Trial:
    """Every image, with one dial set. Labels are class indices or values, [N]."""

    dial: Dial
    own: np.ndarray
    wanted: np.ndarray
    images: Tensor
    read: Readings


class Edits:
    """The attribute classifier is trained only when a measure first needs it."""

    def __init__(self, trained: Trained, data: Dataset, full: bool = True) -> None:
        self.trained, self.data = trained, data
        self.attributes: dict[str, Attribute] = {each.name: each for each in audited_attributes(trained, data)}
        labels = {name: found for name, each in self.attributes.items() if (found := data.labels(each)) is not None}
        rows = data.pick(data.held_out, len(data.store))
        # Each dial's labelled images take turns, so that no dial goes without.
        known = [~np.isnan(labels[dial.name][rows]) for dial in trained.dials if dial.name in labels]
        turn = np.min([np.full(len(rows), np.inf), *(np.where(each, each.cumsum(), np.inf) for each in known)], axis=0)
        most = IMAGES if not trained.blends else BLENDED_IMAGES if full else BLENDED_IMAGES // 2
        self.rows = rows[np.argsort(turn, kind="stable")][
            : min(most, max(FEWEST, most * 2**14 // trained.header.data.values))
        ]
        self.labels = {name: each[self.rows] for name, each in labels.items()}
        self.real = data.examples(self.rows)
        self.start = Start.of(trained, self.real)
        self.rebuilt = counterfactual(trained, self.start, {}, rendered=True)
        self.bootstrap = Bootstrap(data, self.rows)

    @cached_property
    def classifier(self) -> AttributeClassifier:
        return AttributeClassifier(
            self.data, list(self.attributes.values()), self.trained.device, self.trained.config.data.augment
        )

    @cached_property
    def on_real(self) -> Readings:
        return self.classifier(self.real)

    @cached_property
    def on_rebuilt(self) -> Readings:
        return self.classifier(self.rebuilt)

    def classifier_scores(self) -> Results:
        """How far to trust the classifier, on real images and on the model's reconstructions of them."""
        scores = {}
        for name, labels in self.labels.items():
            if (known := ~np.isnan(labels)).any():
                draws, continuous = Bootstrap(self.data, self.rows[known]), not self.attributes[name].classes
                scores[name] = {"method": self.classifier.method(name)} | {
                    key: draws.agreement(read[name][known], labels[known], continuous)
                    for key, read in (("real", self.on_real), ("reconstructed", self.on_rebuilt))
                }
        return scores

    def psnr(self, name: str, images: Tensor, classes: np.ndarray | None = None) -> Results:
        """The mean over images that differ from their originals; given `classes`, averaged over them."""
        if not (changed := (errors := squared_errors(images, self.real)) > 0).any():
            return {}
        each = bootstrap.balanced_mean(
            -10 * np.log10(errors[changed]), (0 * errors if classes is None else classes)[changed]
        )
        return Bootstrap(self.data, self.rows[changed]).estimate(name, each)

    def reconstruction(self) -> Results:
        """What an image loses before any dial is touched."""
        error, baseline = (
            squared_errors(self.rebuilt, self.real).mean(),
            mean_image_error(self.data, self.data.held_out),
        )
        return self.psnr("psnr", self.rebuilt) | {"unexplained": float(error / max(baseline, 1e-10))}

    def edit(self, dial: Dial) -> Trial:
        """Set each image to another class than its own, or to another image's value, of one image for all dials."""
        random, labels = np.random.default_rng(0), self.labels[dial.name]
        own = np.where(np.isnan(labels), self.on_real[dial.name], labels)
        count = len(dial.classes)
        wanted = (own + random.integers(1, count, len(own))) % count if count else random.permutation(own)
        images = counterfactual(self.trained, self.start, {dial.name: as_values(dial, wanted)})
        return Trial(dial, own, wanted, images, self.classifier(images))

    def success(self, edit: Trial) -> Results:
        """Each class that is asked for counts equally, so an easy direction can't hide a hard one."""
        dial, wanted, read = edit.dial, edit.wanted, edit.read[edit.dial.name]
        if dial.classes:
            each = {dial.classes[int(i)]: float(np.mean(read[wanted == i] == i)) for i in np.unique(wanted)}
            return self.bootstrap.share("flipped", read == wanted, wanted) | {"flipped_to": each}
        miss, gap = np.abs(read - wanted), np.abs(self.on_real[dial.name] - wanted)
        found = self.bootstrap.estimate("closed", bootstrap.reduction(miss, gap))
        return found | self.bootstrap.estimate("miss", bootstrap.mean(miss)) | {"median_miss": float(np.median(miss))}

    def changes(self, name: str, read: Readings) -> np.ndarray:
        """For each image, whether its class differs from the original's, or by how many standard deviations."""
        attribute, before = self.attributes[name], self.on_real[name]
        return read[name] != before if attribute.classes else np.abs(read[name] - before) / attribute.std

    def side_effects(self, dial: Dial, read: Readings) -> Results:
        """For each other attribute, beside what plain reconstruction does to it."""
        found = {}
        for name, attribute in self.attributes.items():
            if name != dial.name:
                each = self.changes(name, read)
                found[name] = (
                    self.bootstrap.share("changed", each)
                    if attribute.classes
                    else self.bootstrap.estimate("moved", bootstrap.mean(each))
                ) | {"reconstructed": float(self.changes(name, self.on_rebuilt).mean())}
        return found

    def pose(self, dial: Dial, side_effects: bool) -> Results:
        """How much of the squared distance to a real warp the turn removes: 1 is all, and 0 none."""
        turned, warped = turned_and_warped(self.trained, self.start, self.rebuilt, dial)
        closer = bootstrap.reduction(squared_errors(turned, warped), squared_errors(self.rebuilt, warped))
        found = {"turn": dial.describe(TURN)} | self.bootstrap.estimate("like_a_warp", closer)
        return found | ({"side_effects": self.side_effects(dial, self.classifier(turned))} if side_effects else {})
