"""Reads attributes off generated images. It learns from real images alone, apart from the model."""

import hashlib
import logging
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.nn import functional as F

from gvae_cli.core import Attribute, DataSpec
from gvae_cli.core.fitting import fit
from gvae_cli.data.batches import Batches, Shuffled, augmented
from gvae_cli.data.config import Augment, DataConfig
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.files import cache_home, cached
from gvae_cli.data.symmetry import SYMMETRIES
from gvae_cli.evaluation import classifier_networks as networks
from gvae_cli.model.devices import pick_precision, room_for_data, seed_all
from gvae_cli.model.trained import Trained

log = logging.getLogger(__name__)

BATCH, MOST_EPOCHS, MOST_CLASSES = 64, 40, 32
VERSION = 4
"""Of the training recipe, for the cache."""
CALIBRATION_IMAGES = 2000
MANY, FEW_VALUES, GOOD_ENOUGH = 20_000, 28 * 28, 0.98
"""With so many labelled images, of so few values, the small network is tried first. It must read this share."""


@dataclass(frozen=True)
class Design:
    name: str
    build: Callable[[Dataset, int], nn.Sequential]
    steps: int = 1200


MLP = Design("a small MLP", networks.mlp)
RESNET = Design(f"a narrow timm {networks.RESNET}", networks.resnet)
SMALL_CNN = Design("a small CNN", networks.small_cnn, 700)


def audited_attributes(trained: Trained, data: Dataset) -> list[Attribute]:
    """The model's attributes that the data has, and the data's others, so that side effects show."""
    rows, dials = data.splits["train"], {dial.name for dial in trained.settable_dials}
    found = {
        name: column.describe(name, rows)
        for name, column in data.columns.items()
        if len(column.classes) <= MOST_CLASSES and column.varies(rows) and name != trained.config.data.group
    }
    found |= {
        each.name: each
        for each in trained.header.data.attributes
        if each.name in found and each.name in dials and data.labels(each) is not None
    }
    return list(found.values())


def blurred(x: Tensor) -> Tensor:
    """A VAE's images are soft, so the classifier trains on images that are softened at random."""
    soft = F.avg_pool2d(x, 3, 1, 1, count_include_pad=False)
    return x.lerp(soft, torch.rand(len(x), 1, 1, 1, device=x.device).square())


class AttributeClassifier:
    """Where the labels were computed from the pixels, the same computation takes its place."""

    def __init__(
        self, data: Dataset, attributes: list[Attribute], device: torch.device, augment: Augment | None = None
    ) -> None:
        """It trains under the symmetries in `augment`, and under none of its other changes."""
        self.augment = Augment(**{name: getattr(augment or Augment(), name) for name in SYMMETRIES})
        self.data, self.device, self.attributes = data, device, attributes
        self.learned = [each for each in attributes if each.name not in data.measures]
        self.widths = [max(len(each.classes), 1) for each in self.learned]
        self.crosstalk: Callable[[np.ndarray], np.ndarray] | None = None
        if not self.learned:
            return
        rows, shape = data.splits["train"], data.preprocess.shape
        rows = rows[np.any([~np.isnan(data.columns[each.name].values[rows]) for each in self.learned], axis=0)]
        promising = len(shape) == 3 and math.prod(shape) <= FEW_VALUES and len(rows) >= MANY
        if not (promising and all(each.classes for each in self.learned) and self.small_will_do(rows)):
            self.take(RESNET if len(shape) == 3 else MLP, rows)
        self.numeric = [each for each in self.learned if each.kind != "categorical"]
        if len(self.numeric) > 1 and not all(each.classes for each in self.numeric):
            from gvae_cli.evaluation.crosstalk import Crosstalk  # scikit-learn is slow to import.

            rows = data.pick(data.held_out, CALIBRATION_IMAGES)
            labels = [data.columns[each.name].numbered(each.classes).values[rows] for each in self.numeric]
            self.crosstalk = Crosstalk(self.numbers(self.outputs(data.examples(rows))), np.stack(labels, axis=1))

    def small_will_do(self, rows: np.ndarray) -> bool:
        """By its balanced accuracy on training images that are kept from it."""
        kept, rest = np.split(np.random.default_rng(0).permutation(rows), [CALIBRATION_IMAGES])
        self.take(SMALL_CNN, rest)
        said = self.outputs(self.data.examples(kept))
        for each in self.learned:
            labels, read = self.data.columns[each.name].numbered(each.classes).values[kept], said[each.name].argmax(1)
            shares = [np.mean(read[labels == at] == at) if at in labels else 0 for at in range(len(each.classes))]
            if np.mean(shares) < GOOD_ENOUGH:
                return False
        return True

    def take(self, design: Design, rows: np.ndarray) -> None:
        """From the cache, or trained on these rows."""
        self.design, recipe = design, f"{VERSION} {design.name} {design.steps} {self.augment}"
        key = hashlib.sha256(f"{recipe} {self.data.fingerprint(self.learned)} {self.learned!r}".encode()).hexdigest()
        path = cache_home() / "classifiers" / f"{key[:24]}.safetensors"
        with torch.random.fork_rng([]):
            seed_all(self.device, 0)
            self.network = design.build(self.data, sum(self.widths)).to(self.device)
            self.network.load_state_dict(load(cached(path, partial(self.weights, rows))))
        self.network.eval().requires_grad_(False)

    def method(self, name: str) -> str:
        return "measured from the pixels" if name in self.data.measures else self.design.name

    def weights(self, rows: np.ndarray) -> bytes:
        log.info("Training an attribute classifier on the real examples; it is kept for next time.")
        self.train(rows)
        return save({name: value.cpu().contiguous() for name, value in self.network.state_dict().items()})

    def train(self, rows: np.ndarray) -> None:
        data = self.data
        spec = DataSpec(shape=data.preprocess.shape, size=len(rows), attributes=tuple(self.learned))
        batches = Batches(data, spec, DataConfig(), self.device, room_for_data(self.device))
        sampler, dtype = Shuffled(rows, BATCH, 0), pick_precision("auto", self.device)
        steps = min(self.design.steps, max(150, math.ceil(MOST_EPOCHS * self.augment.symmetries * len(rows) / BATCH)))
        self.network.to(memory_format=torch.channels_last).train()
        continuous = [each.name for each in self.learned if not each.classes]
        shrink, rest = self.network[: int(spec.is_image)], self.network[int(spec.is_image) :]

        def total_loss(step: int) -> Tensor:
            batch = batches.plain(torch.from_numpy(sampler(step)))
            x, labels = shrink(batch.x[:, 0]), dict(batch.labels)
            if spec.is_image:
                # Blur changes what can be measured, so a softened image teaches classes alone.
                x, soft = augmented(x, self.augment), BATCH // 3 if continuous else BATCH
                x = torch.cat([blurred(x[:soft]), x[soft:]])
                for name in continuous:
                    labels[name][:soft] = torch.nan
            with torch.autocast(self.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
                outputs = rest(x)
            pairs = zip(self.learned, outputs.float().split(self.widths, dim=1), strict=True)
            return torch.stack([loss(each, output, labels[each.name]) for each, output in pairs]).sum()

        optimiser = torch.optim.AdamW(self.network.parameters(), weight_decay=0.05, fused=True)
        fit(self.network, torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps), steps, total_loss)

    def outputs(self, images: Tensor) -> dict[str, np.ndarray]:
        outputs = torch.cat([self.network(chunk.to(self.device)).cpu() for chunk in images.split(256)])
        return {
            each.name: (output.softmax(1) if each.classes else each.mean + each.std * output.double()).numpy()
            for each, output in zip(self.learned, outputs.split(self.widths, dim=1), strict=True)
        }

    def numbers(self, said: dict[str, np.ndarray]) -> np.ndarray:
        """[N, K]: each value, and each binary attribute's probability."""
        return np.stack([said[each.name][:, -1] for each in self.numeric], axis=1)

    def beliefs(self, images: Tensor, names: Collection[str] | None = None) -> dict[str, np.ndarray]:
        """Attribute → class probabilities, [N, classes], or values, [N, 1]. Given `names`, it may leave out others."""
        wanted = [each for each in self.attributes if names is None or each.name in names]
        said = self.outputs(images) if any(each in self.learned for each in wanted) else {}
        if said and self.crosstalk:
            corrected = zip(self.numeric, self.crosstalk(self.numbers(said)).T, strict=True)
            said |= {each.name: values[:, None] for each, values in corrected if not each.classes}
        for each in wanted:
            if measure := self.data.measures.get(each.name):
                found = measure(images)
                found = F.one_hot(found.long(), len(each.classes)).float() if each.classes else found[:, None]
                said[each.name] = found.numpy()
        return said

    def kid(self, real: Tensor, other: Tensor) -> float:
        """Between two sets of images, in the last hidden features, scaled as one to the real ones' spread."""
        from torch_fidelity.metric_kid import KEY_METRIC_KID_MEAN, kid_features_to_metric  # Slow to import.

        first, second = (
            torch.cat([self.network[:-1](chunk.to(self.device)).cpu() for chunk in images.split(256)])
            for images in (real, other)
        )
        centre, spread = first.mean(0), first.var(0).mean().sqrt() + 1e-9
        sides = [(each - centre) / spread for each in (first, second)]
        size = min(len(real), len(other))
        return kid_features_to_metric(*sides, kid_subsets=1, kid_subset_size=size, verbose=False)[KEY_METRIC_KID_MEAN]

    def __call__(self, images: Tensor) -> dict[str, np.ndarray]:
        """Attribute → class indices or values, [N]."""
        return {
            name: each.argmax(1) if each.shape[1] > 1 else each[:, 0] for name, each in self.beliefs(images).items()
        }


def loss(attribute: Attribute, output: Tensor, label: Tensor) -> Tensor:
    known = ~label.isnan()
    if attribute.classes:
        counts = output.new_tensor(attribute.counts)
        each = F.cross_entropy(output, label.nan_to_num().long(), counts.mean() / counts, reduction="none")
    else:
        each = F.smooth_l1_loss(output[:, 0], (label.nan_to_num() - attribute.mean) / attribute.std, reduction="none")
    return (each * known).sum() / known.sum().clamp(min=1)
