"""Replays the whole training step as one CUDA graph, since launching small kernels costs more than running them."""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from gvae_cli.core import Terms, UserError
from gvae_cli.training.parallel import World

log = logging.getLogger(__name__)

WARM_UP = 3
LEAST_STEPS = 100
"""A shorter run is not worth capturing."""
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


class GraphedStep:
    """Calls `step` eagerly while it warms up and is examined, and from then on replays it if it can.

    A replay draws from the CUDA generator as it stands, so seeding each step works as it does eagerly.
    """

    def __init__(self, step: StepFunction) -> None:
        self.step = step
        self.traces: list[Trace] = []
        self.stream = torch.cuda.Stream()
        self.graph: torch.cuda.CUDAGraph | None = None
        self.inputs: list[Tensor] = []
        self.terms: Terms = {}

    def __call__(self, *inputs: Tensor) -> Terms:
        """The terms are overwritten by the next call."""
        if len(self.traces) < WARM_UP:
            return self.warm_up(inputs)
        if not self.inputs:
            self.inputs = [each.clone() for each in inputs]
            if reason := obstacle(*self.traces[-2:]) or self.capture():
                log.info("The step runs eagerly, and not as a CUDA graph: %s.", reason)
        if self.graph is None:
            return self.step(*inputs)
        for fixed, fresh in zip(self.inputs, inputs, strict=True):
            fixed.copy_(fresh)
        self.graph.replay()
        return self.terms

    def warm_up(self, inputs: tuple[Tensor, ...]) -> Terms:
        self.traces.append(Trace())
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream), self.traces[-1]:
            terms = self.step(*inputs)
        torch.cuda.synchronize()
        return terms

    def capture(self) -> str | None:
        """Capturing runs nothing, so the step is still to be taken afterwards."""
        graph, generator = torch.cuda.CUDAGraph(), torch.cuda.default_generators[torch.cuda.current_device()]
        state = generator.clone_state()
        try:
            # The outer context restores the stream even when a failed capture can't.
            with (
                torch.cuda.stream(self.stream),
                torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"),
            ):
                self.terms = self.step(*self.inputs)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            generator.graphsafe_set_state(state)  # A failed capture leaves it capturing, and no later draw works.
            return str(error).partition("\n")[0]
        self.graph = graph
        return None
