"""Batch-norm statistics that suit the weights as they are now."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from gvae_cli.core import Batch


@contextmanager
def fresh_statistics(
    network: nn.Module, rehearse: Callable[[Batch], object], batches: Iterable[Batch]
) -> Iterator[None]:
    """At a high learning rate the running averages trail the weights, and a good network can measure as a bad one.

    Every buffer is put back afterwards, so that training goes on as if it had not been watched.
    """
    norms = {each: each.momentum for each in network.modules() if isinstance(each, _BatchNorm)}
    before = [(each, each.clone()) for each in network.buffers()]
    try:
        network.train()
        for count, batch in enumerate(batches, 1):
            for each in norms:
                each.momentum = 1 / count
            rehearse(batch)
        yield
    finally:
        for each, momentum in norms.items():
            each.momentum = momentum
        for buffer, value in before:
            buffer.copy_(value)
