"""Replays the whole training step as one CUDA graph, since launching small kernels costs more than running them."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from gvae_cli.core import Terms, UserError
from gvae_cli.training.learner import Learner
from gvae_cli.training.parallel import World

log = logging.getLogger(__name__)

WARM_UP = 3
LEAST_STEPS = 100
"""A shorter run is not worth capturing."""
NOISES, TERMS_AGREE, UPDATES_AGREE = 3, 0.002, 0.1
"""A replay may differ by so many times the noise, and by these shares besides."""
READS_BACK = {
    "_local_scalar_dense",
    "nonzero",
    "masked_select",
    "_unique2",
    "unique_dim",
    "equal",
    "bincount",
    "is_nonzero",
    "_linalg_check_errors",
}
StepFunction = Callable[..., Terms]


def wants_graph(setting: str, world: World, steps: int) -> bool:
    """`steps` is 0 under a budget in time."""
    possible = world.device.type == "cuda" and world.size == 1
    if setting == "graph" and not possible:
        raise UserError("train.replay=graph needs a single process on a CUDA device. Use auto.")
    return setting == "graph" or (setting == "auto" and possible and not 0 < steps < LEAST_STEPS)


class Trace(TorchDispatchMode):
    """Records a step's operations and their plain numbers, and notes any that involves the host."""

    def __init__(self) -> None:
        super().__init__()
        self.operations: list[tuple[object, ...]] = []
        self.host: list[str] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), func.overloadpacket.__name__
        inputs = tree_leaves((args, kwargs))
        tensors = [each for each in [*inputs, *tree_leaves(result)] if isinstance(each, Tensor)]
        masked = name == "index" and any(each.dtype == torch.bool for each in tensors[1:])
        copied = name in ("_to_copy", "copy_") and len({each.device.type for each in tensors}) > 1
        if name in READS_BACK or name == "lift_fresh" or masked or copied:
            self.host.append(name)
        if func.namespace != "profiler":
            self.operations.append((name, *(each for each in inputs if isinstance(each, int | float) and each == each)))
        return result


def obstacle(first: Trace, second: Trace) -> str | None:
    """Why a recording of one step could not stand for every step, judging by two of them."""
    if second.host:
        return f"it moves data to or from the host ({second.host[0]})"
    return "its work differs from one step to the next" if first.operations != second.operations else None


def disagreement(learner: Learner, eager: Callable[[], Terms], replay: Callable[[], Terms]) -> str | None:
    """Tries a step both ways, with the same random draws, and leaves it still to be taken.

    A GPU sums in no fixed order, so a second eager step shows how large a difference is only noise.
    """

    def weights() -> Tensor:
        return torch.cat([each.detach().flatten() for each in learner.network.parameters()])

    def tried(step: Callable[[], Terms]) -> tuple[Tensor, Tensor]:
        with learner.undone(), torch.random.fork_rng([before.device] if before.is_cuda else []):
            return torch.stack(list(step().values())), weights() - before

    before = weights()
    (terms, update), again, replayed = tried(eager), tried(eager), tried(replay)
    allowed = NOISES * (again[0] - terms).abs() + TERMS_AGREE * (terms.abs() + 1)
    if not ((replayed[0] - terms).abs() <= allowed).all():
        return "a replay gives other losses than an eager step"
    if not (replayed[1] - update).norm() <= NOISES * (again[1] - update).norm() + UPDATES_AGREE * update.norm():
        return "a replay changes the weights otherwise than an eager step"
    return None


class GraphedStep:
    """Calls `step` eagerly while it warms up and is examined, and from then on replays it if it can.

    A replay draws from the CUDA generator as it stands, so seeding each step works as it does eagerly.
    """

    def __init__(self, step: StepFunction, learner: Learner) -> None:
        self.step, self.learner = step, learner
        self.traces: list[Trace] = []
        self.stream = torch.cuda.Stream()
        self.graph: torch.cuda.CUDAGraph | None = None
        self.inputs: list[Tensor] = []
        self.terms: Terms = {}
        self.checked = False

    def __call__(self, *inputs: Tensor) -> Terms:
        """The terms are overwritten by the next call."""
        if len(self.traces) < WARM_UP:
            self.traces.append(Trace())
            terms = self.aside(inputs, self.traces[-1])
            if len(self.traces) == WARM_UP:
                self.inputs = [each.clone() for each in inputs]
                self.give_up_for(obstacle(*self.traces[-2:]) or self.capture())
            return terms
        if self.graph and not self.checked:  # On a later batch, so that whatever was recorded as fixed shows.
            self.checked = True
            self.give_up_for(self.check(inputs))
        return self.replay(inputs) if self.graph else self.step(*inputs)

    def check(self, inputs: tuple[Tensor, ...]) -> str | None:
        try:
            return disagreement(self.learner, partial(self.aside, inputs), partial(self.replay, inputs))
        except torch.OutOfMemoryError:
            return "there is no room for both a graph and an eager step"

    def give_up_for(self, reason: str | None) -> None:
        if reason:
            log.info("The step runs eagerly, and not as a CUDA graph: %s.", reason)
            self.graph, self.terms = None, {}
            self.learner.recover()

    def aside(self, inputs: tuple[Tensor, ...], trace: Trace | None = None) -> Terms:
        """An eager step, on the stream that is captured."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream), trace or nullcontext():
            terms = self.step(*inputs)
        torch.cuda.synchronize()
        return terms

    def replay(self, inputs: tuple[Tensor, ...]) -> Terms:
        assert self.graph is not None
        for fixed, fresh in zip(self.inputs, inputs, strict=True):
            fixed.copy_(fresh)
        self.graph.replay()
        return self.terms

    def capture(self) -> str | None:
        """Capturing runs nothing."""
        graph, generator = torch.cuda.CUDAGraph(), torch.cuda.default_generators[torch.cuda.current_device()]
        state = generator.clone_state()
        try:
            # The outer context restores the stream even when a failed capture can't.
            with (
                torch.cuda.stream(self.stream),
                torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"),
            ):
                self.terms = self.step(*self.inputs)
        except RuntimeError as error:
            generator.graphsafe_set_state(state)  # A failed capture leaves it capturing, and no later draw works.
            return str(error).partition("\n")[0]
        self.graph = graph
        return None
