"""Lets the training loop drive a baseline."""

import torch
from safetensors.torch import load_file

from gvae_cli.core import Batch, Terms
from gvae_cli.reproduce.baselines.base import Baseline
from gvae_cli.storage import checkpoint
from gvae_cli.storage.header import Position, read_metadata
from gvae_cli.storage.runs import Run
from gvae_cli.training.learner import Learner, Tensors

STATE = "baseline.safetensors"


def stored_position(run: Run) -> Position | None:
    path = run.folder / STATE
    return Position.model_validate_json(read_metadata(path)) if path.is_file() else None


class BaselineLearner(Learner):
    network: Baseline

    def __init__(self, baseline: Baseline, device: torch.device) -> None:
        self.network = baseline.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimisers, self.learning_rate = baseline.optimisers, 0.0

    def advance(self, progress: float, learning_rate: float) -> None:
        self.learning_rate = learning_rate

    def __call__(self, batch: Batch) -> Terms:
        return self.network.update(batch, self.learning_rate)

    def write(self, run: Run, position: Position, tensors: Tensors) -> None:
        checkpoint.write(run.folder / STATE, position, tensors)

    def read(self, run: Run) -> tuple[Position, Tensors] | None:
        return (position, load_file(run.folder / STATE)) if (position := stored_position(run)) else None
