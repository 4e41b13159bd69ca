"""The baseline classifier of Vinyals et al. (2016): learn the training classes, then match by the last features."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gvae_cli.config.plan import Plan
from gvae_cli.core import Batch, Terms
from gvae_cli.evaluation.fewshot import Pixels
from gvae_cli.reproduce.baselines.base import Baseline, BaselineConfig, class_attribute


class ClassifierConfig(BaselineConfig):
    centred: bool = False
    """Ours: uncentred features all point much the same way, and thousands of classes are then slow to part."""


class Classifier(Pixels, Baseline):
    """Four blocks of convolution and pooling. A query goes to the nearest mean of unit-length features."""

    config_class = ClassifierConfig

    def __init__(self, config: ClassifierConfig, plan: Plan) -> None:
        super().__init__(config, plan)
        self.attribute = class_attribute(plan)
        channels, width = plan.spec.shape[0], round(64 * config.width)
        self.features = nn.Sequential()
        for inputs in (channels, width, width, width):
            convolution = nn.Conv2d(inputs, width, 3, padding=1, bias=False)
            self.features.extend([convolution, nn.BatchNorm2d(width), nn.MaxPool2d(2, ceil_mode=True), nn.ReLU()])
        size = width * math.prod(math.ceil(side / 16) for side in plan.spec.shape[1:])
        self.features.extend([nn.Flatten(), nn.BatchNorm1d(size) if config.centred else nn.Identity()])
        self.head = nn.Linear(size, len(self.attribute.classes) * plan.spec.turns)
        self.optimisers = [torch.optim.Adam(self.parameters(), plan.config.train.lr)]

    def update(self, batch: Batch, learning_rate: float) -> Terms:
        (optimiser,) = self.optimisers
        label = batch.labels[self.attribute.name].long()
        if batch.turn is not None:
            label = label + len(self.attribute.classes) * batch.turn
        logits = self.head(self.features(batch.x.flatten(0, 1)))
        loss = F.cross_entropy(logits, label.repeat_interleave(batch.x.shape[1]))
        optimiser.param_groups[0]["lr"] = learning_rate
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return {"classification": loss.detach()}

    def embed(self, x: Tensor) -> Tensor:
        return F.normalize(self.features(x))
