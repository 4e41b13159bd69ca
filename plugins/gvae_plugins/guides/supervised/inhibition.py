"""Adversarial inhibition (Eq. 7 and 8)."""

import torch
from torch import Tensor, nn

from gvae_cli.core import Adversary, Step, Terms
from gvae_plugins.guides.supervised.target import Target


def classifier(inputs: int, outputs: int, hidden: int) -> nn.Sequential:
    """The authors' classifier of latents."""
    return nn.Sequential(
        *(nn.Linear(inputs, hidden), nn.BatchNorm1d(hidden), nn.LeakyReLU(0.2)),
        *(nn.Linear(hidden, hidden), nn.BatchNorm1d(hidden), nn.LeakyReLU(0.2)),
        nn.Linear(hidden, outputs),
    )


class Inhibitor(Adversary):
    """C_t, which tries to read an attribute from the remaining latents z_t^rst: the first `total`, less `spared`."""

    def __init__(self, target: Target, spared: range, total: int, reverse: bool, hidden: int) -> None:
        super().__init__()
        self.target, self.spared, self.total, self.reverse = target, spared, total, reverse
        self.network = classifier(total - len(spared), target.outputs, hidden)

    def predict(self, z: Tensor) -> Tensor:
        return self.network(torch.cat([z[:, : self.spared.start], z[:, self.spared.stop : self.total]], dim=1))

    def forward(self, step: Step) -> Terms:
        """Eq. 7, negated: the adversary's own loss."""
        return {"adversary": self.target.loss(self.predict(step.z), step.batch)}

    def penalty(self, step: Step) -> Tensor:
        """The encoder's loss: the minus sign of Eq. 8, or the push to ignorance of the authors' code."""
        output = self.predict(step.z)
        return -self.target.loss(output, step.batch) if self.reverse else self.target.confusion(output)
