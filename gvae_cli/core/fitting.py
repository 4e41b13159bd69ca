"""Short fits of small networks, which are not runs: nothing is logged, saved or resumed."""

import copy
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler

CHECK_EVERY, MOST_IDLE = 25, 200
"""In steps."""


def fit(
    network: nn.Module,
    schedule: LRScheduler,
    steps: int,
    loss: Callable[[int], Tensor],
    validation_loss: Callable[[], Tensor] | None = None,
) -> None:
    """Minimise `loss(step)` with the schedule's optimiser. Given a validation loss, stop early and keep the best."""
    best_loss, best_step, best = math.inf, 0, None
    for step in range(steps + 1):
        if validation_loss and (step % CHECK_EVERY == 0 or step == steps):
            with torch.no_grad():
                if (found := float(validation_loss())) < best_loss:
                    best_loss, best_step, best = found, step, copy.deepcopy(network.state_dict())
            if step - best_step >= MOST_IDLE:
                break
        if step < steps:
            loss(step).backward()
            schedule.optimizer.step()
            schedule.optimizer.zero_grad()
            schedule.step()
    if best is not None:
        network.load_state_dict(best)
