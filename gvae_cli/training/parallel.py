"""The processes of a run under torchrun. With one process, everything here does nothing."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from gvae_cli.core import UserError
from gvae_cli.model.devices import pick_device


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def writes(self) -> bool:
        """Only the first process reads and writes the run's folder, so machines need not share a disk."""
        return self.rank == 0

    def replicate(self, module: nn.Module) -> nn.Module:
        """Gradients of the parameters that are trainable now get averaged over the processes."""
        if self.size == 1:
            return module
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)

    def average(self, values: Tensor) -> Tensor:
        """On the CPU."""
        if self.size > 1:
            dist.all_reduce(values := values.to(self.device) / self.size)
        return values.cpu()

    def from_writer[T](self, work: Callable[[], T]) -> T:
        """What the first process makes, or the mistake that it finds, for every process."""
        if self.size == 1:
            return work()
        box: list[Any] = [None]
        if self.writes:
            try:
                box = [work()]
            except UserError as error:
                box = [error]
        dist.broadcast_object_list(box)
        if isinstance(box[0], UserError):
            raise box[0]
        return box[0]


@contextmanager
def join_world(device_name: str) -> Iterator[World]:
    """Each process takes the GPU of its own local rank."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield World(pick_device(device_name))
        return
    if device_name == "cuda" or (device_name == "auto" and torch.cuda.is_available()):
        device_name = f"cuda:{os.environ['LOCAL_RANK']}"
    device, ours = pick_device(device_name), not dist.is_initialized()
    if ours:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield World(device, dist.get_rank(), dist.get_world_size())
    finally:
        if ours:
            dist.destroy_process_group()
