"""An attribute's labels, and the log-likelihood of a prediction of them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gvae_cli.core import Attribute, Batch, DataSpec


class Target(nn.Module):
    """Reads one attribute from a batch. Missing labels get zero weight, so that shapes never change.

    Given `turns`, every class has that many outputs, one for each way that the batch may have turned it.
    """

    class_weights: Tensor
    share: Tensor

    def __init__(self, attribute: Attribute, data: DataSpec, balance: bool, turns: int = 0) -> None:
        super().__init__()
        self.attribute = attribute
        self.labelled = attribute.labelled / data.size or 1
        self.continuous = attribute.kind == "continuous"
        self.binary = attribute.kind == "binary" and not turns
        self.turns = max(turns, 1)
        self.outputs = 1 if self.binary or self.continuous else len(attribute.classes) * self.turns
        counts = torch.tensor(attribute.counts or (1,) * max(len(attribute.classes), 1)).float().clamp(min=1)
        counts = counts.repeat_interleave(self.turns)
        weights = counts.mean() / counts if balance else torch.ones_like(counts)
        self.register_buffer("class_weights", weights, persistent=False)
        self.register_buffer("share", weights * counts / (weights * counts).sum(), persistent=False)

    def read(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Class indices or standardised values, [S], and weights that average over the labelled sets, [S]."""
        label = batch.labels[self.attribute.name]
        known = ~label.isnan()
        # By the expected count, not the batch's own, so that shards of a batch add up to the whole.
        weight = known / (self.labelled * len(label))
        if self.continuous:
            return ((label - self.attribute.mean) / self.attribute.std).nan_to_num(), weight
        index = label.nan_to_num().long()
        if self.turns > 1 and batch.turn is not None:
            index = index * self.turns + batch.turn
        return index, weight * self.class_weights[index]

    def logits(self, output: Tensor) -> Tensor:
        """[S, outputs] → [S, classes]; a binary attribute's one output is the logit of its second class."""
        return F.pad(output, (1, 0)) if self.binary else output

    def surprise(self, output: Tensor, label: Tensor) -> Tensor:
        """−log p(y | ·) of each set, [S]. `output` is [S, outputs]."""
        if self.continuous:
            return (output[:, 0] - label).square()
        return F.cross_entropy(self.logits(output), label, reduction="none")

    def loss(self, output: Tensor, batch: Batch) -> Tensor:
        """−E log p(y | ·), the sum in Eq. 6 and 7, negated."""
        label, weight = self.read(batch)
        return weight @ self.surprise(output, label)

    def confusion(self, output: Tensor) -> Tensor:
        """How far a prediction is from knowing nothing: zero when it is the prior for every set."""
        if self.continuous:
            return output.square().mean()
        return F.kl_div(self.logits(output).log_softmax(1), self.share.expand(len(output), -1), reduction="batchmean")
