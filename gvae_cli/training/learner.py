"""What the loop trains."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from gvae_cli.core import Batch, Terms
from gvae_cli.storage.checkpoint import below, prefixed
from gvae_cli.storage.header import Position
from gvae_cli.storage.runs import Run

Tensors = dict[str, Tensor]


class Learner(ABC):
    """A network with its optimisers: it takes a step on a batch, and knows its own files."""

    network: nn.Module
    optimisers: list[torch.optim.Optimizer]
    graphable = False
    """Whether its step may be captured as a CUDA graph."""

    @abstractmethod
    def advance(self, progress: float, learning_rate: float) -> None:
        """Get ready for a step."""

    @abstractmethod
    def __call__(self, batch: Batch) -> Terms:
        """Take a step, and give its terms, detached."""

    def rehearse(self, batch: Batch) -> None:  # noqa: B027
        """Run the network as a step would, and update no weight."""

    def recover(self) -> None:  # noqa: B027
        """Forget a step that failed part of the way through."""

    def finish(self, steps: int) -> None:  # noqa: B027
        """Any fitting that waits until training is over."""

    @abstractmethod
    def write(self, run: Run, position: Position, tensors: Tensors) -> None:
        """Store all that resuming needs."""

    @abstractmethod
    def read(self, run: Run) -> tuple[Position, Tensors] | None:
        """What was last stored, if anything was."""

    def state(self) -> Tensors:
        """The network and the optimisers as flat tensors."""
        tensors = prefixed("model/", self.network.state_dict())
        for number, optimiser in enumerate(self.optimisers):
            for index, entries in optimiser.state_dict()["state"].items():
                tensors |= prefixed(f"optimiser/{number}/{index}/", entries)
        return tensors

    @contextmanager
    def undone(self) -> Iterator[None]:
        """Around steps that are only tried. The state is put back in place, where a CUDA graph looks for it."""
        before = [(value, value.clone()) for value in self.state().values()]
        try:
            yield
        finally:
            for value, kept in before:
                value.copy_(kept)

    def restore(self, tensors: Tensors) -> None:
        self.network.load_state_dict(below("model/", tensors))
        for number, optimiser in enumerate(self.optimisers):
            parameters = [p for group in optimiser.param_groups for p in group["params"]]
            for name, value in below(f"optimiser/{number}/", tensors).items():
                index, key = name.split("/")
                parameter = parameters[int(index)]
                # A fused optimiser walks raw memory, so its state must be laid out as the parameter is.
                like = value.dim() > 0 and value.shape == parameter.shape
                placed = torch.empty_like(parameter).copy_(value) if like else value.to(parameter.device, copy=True)
                optimiser.state[parameter][key] = placed
