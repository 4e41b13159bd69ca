"""Hands each step its share of the batch, on the device."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from gvae_cli.data.batches import Batches


class Feed:
    """For a GPU, a thread readies the next step's tensors in pinned memory while this one runs."""

    def __init__(self, batches: Batches, sampler: Callable[[int], np.ndarray], rank: int, processes: int) -> None:
        self.batches, self.sampler, self.rank, self.processes = batches, sampler, rank, processes
        self.pool = ThreadPoolExecutor(1) if batches.device.type != "cpu" and not batches.is_resident else None
        self.ahead: dict[int, Future[list[Tensor]]] = {}

    def on_host(self, step: int) -> list[Tensor]:
        tensors = self.batches.fetch(torch.from_numpy(np.split(self.sampler(step), self.processes)[self.rank]))
        if self.batches.device.type != "cuda":
            return tensors
        with torch.cuda.device(self.batches.device):
            return [each.pin_memory() for each in tensors]

    def __call__(self, step: int) -> list[Tensor]:
        """The arguments of `Batches.training`."""
        if self.pool is None:
            tensors = self.on_host(step)
        else:
            ready = self.ahead.get(step) or self.pool.submit(self.on_host, step)
            self.ahead = {step + 1: self.pool.submit(self.on_host, step + 1)}
            tensors = ready.result()
        return [each.to(self.batches.device, non_blocking=self.batches.device.type == "cuda") for each in tensors]
