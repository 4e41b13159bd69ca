"""Helper networks that a part needs for its losses alone."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


class Frozen(nn.Module):
    """A fixed network, such as a pretrained one for a perceptual loss. Gradients pass through it.

    It is no part of the model: it is never trained, and is in no checkpoint. `build` is called before training
    starts, and not when a checkpoint is opened, so it may download.
    """

    def __init__(self, build: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.build = build
        self.built: list[nn.Module] = []
        """A list hides the network from `parameters`, `state_dict` and `train`."""

    def load(self, device: torch.device) -> None:
        with torch.random.fork_rng([]):
            self.built = [self.build().to(device).eval().requires_grad_(False)]

    def forward(self, x: Tensor) -> Any:
        if not self.built:
            self.load(x.device)
        return self.built[0](x)
