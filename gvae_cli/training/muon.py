"""Muon (Jordan et al., 2024): momentum, orthogonalised for each weight matrix.

torch's own Muon takes no convolution kernels, and reads its learning rate on the host, which a CUDA graph can't replay.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from gvae_cli.core import GaussianHead

ITERATION = (3.4445, -4.775, 2.0315)
ADAM_SIZE = 0.2
"""The root mean square of a typical Adam update, which ours matches so that both can share a learning rate."""


def hidden_matrices(network: nn.Module) -> list[nn.Parameter]:
    """The weights that suit Muon: those between wide hidden layers."""
    layers = (each for each in network.modules() if isinstance(each, nn.Linear | nn.Conv2d | nn.ConvTranspose2d))
    weights = (layer.weight for layer in layers if not isinstance(layer, GaussianHead))
    return list(
        {w: None for w in weights if isinstance(w, nn.Parameter) and w.requires_grad and min(w.shape[:2]) >= 16}
    )


def polynomial(gram: Tensor) -> Tensor:
    """bG + cG². One iteration takes X to aX + (bG + cG²)X, where G = XXᵀ."""
    return torch.addmm(gram, gram, gram, beta=ITERATION[1], alpha=ITERATION[2])


def orthogonalise(matrix: Tensor, iterations: int = 5) -> Tensor:
    """Push every singular value to about 1, by a quintic Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T, iterations).T
    if matrix.dtype == torch.float32 and matrix.shape[1] >= 2 * matrix.shape[0]:
        return whitening(matrix @ matrix.T, iterations) @ matrix
    for _ in range(iterations):
        matrix = torch.addmm(matrix, polynomial(matrix @ matrix.T), matrix, beta=ITERATION[0])
    return matrix


def whitening(gram: Tensor, iterations: int) -> Tensor:
    """The same iteration as one square factor: less work for a wide matrix, but too delicate for 16 bits."""
    factor = None
    for left in reversed(range(iterations)):
        step = polynomial(gram)
        step.diagonal().add_(ITERATION[0])
        factor = step if factor is None else step @ factor
        if left:
            gram = step @ gram @ step
    assert factor is not None
    return factor


def as_matrix(weight: Tensor) -> Tensor:
    """A view, for a kernel in channels-last order."""
    return weight.permute(0, 2, 3, 1).flatten(1) if weight.dim() == 4 else weight


class Muon(torch.optim.Optimizer):
    _step_supports_amp_scaling = True
    """Under float16, GradScaler then sets `grad_scale` and `found_inf`, and never waits for the device."""

    def __init__(self, weights: Iterable[nn.Parameter], lr: Tensor, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.9})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        scale, overflow = getattr(self, "grad_scale", None), getattr(self, "found_inf", None)
        for group in self.param_groups:
            lr = group["lr"] if overflow is None else group["lr"] * (overflow == 0)
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                gradient = weight.grad if scale is None else weight.grad / scale
                if overflow is not None:
                    gradient = torch.where(overflow == 0, gradient, state["momentum"])
                momentum = state["momentum"].lerp_(gradient, 1 - group["momentum"])
                ahead = as_matrix(gradient.lerp(momentum, group["momentum"]))
                update = orthogonalise(ahead.div_(ahead.norm() + 1e-12).to(self.dtype))
                if group["weight_decay"]:
                    weight.mul_(1 - lr * group["weight_decay"])
                as_matrix(weight).addcmul_(update, lr, value=-ADAM_SIZE * math.sqrt(max(update.shape)))
