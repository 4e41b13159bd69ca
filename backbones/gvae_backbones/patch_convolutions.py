"""Unpadded convolutions of stride 1 on a few pixels, which a CPU trains far sooner as products with their patches."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def rows(x: Tensor) -> Tensor:
    """[N, C, H, W] → [N·H·W, C]"""
    return x.movedim(1, -1).flatten(0, 2)


def patches(x: Tensor, side: int) -> Tensor:
    """[N, C, H, W] → [N, h, w, side·side·C]"""
    return x.movedim(1, -1).unfold(1, side, 1).unfold(2, side, 1).movedim(3, -1).flatten(3)


def convolved(own_patches: Tensor, kernel: Tensor) -> Tensor:
    return F.linear(own_patches, kernel.movedim(1, -1).flatten(1)).movedim(-1, 1)


def kernel_gradient(small: Tensor, large_patches: Tensor, side: int) -> Tensor:
    return (rows(small).T @ large_patches.flatten(0, 2)).unflatten(1, (side, side, -1)).movedim(-1, 1)


class Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Tensor) -> Tensor:
        ctx.save_for_backward(own := patches(x, kernel.shape[2]), kernel)
        return convolved(own, kernel)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        own, kernel = ctx.saved_tensors
        return F.conv_transpose2d(gradient, kernel), kernel_gradient(gradient, own, kernel.shape[2])


class TransposedConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Tensor) -> Tensor:
        ctx.save_for_backward(x, kernel)
        return F.conv_transpose2d(x, kernel)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, kernel = ctx.saved_tensors
        own = patches(gradient, kernel.shape[2])
        return convolved(own, kernel), kernel_gradient(x, own, kernel.shape[2])


def gains(x: Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.bfloat16


class PatchConv2d(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        if not gains(x) or self.bias is None:
            return super().forward(x)
        return Convolution.apply(x, self.weight.to(x.dtype)) + self.bias.to(x.dtype)[:, None, None]


class PatchConvTranspose2d(nn.ConvTranspose2d):
    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        if not gains(x) or self.bias is not None:
            return super().forward(x)
        return TransposedConvolution.apply(x, self.weight.to(x.dtype))


class FullConv2d(nn.Conv2d):
    """Padded by its whole kernel, it is a transposed convolution, and that has the quicker gradients."""

    def forward(self, x: Tensor) -> Tensor:
        if not gains(x):
            return super().forward(x)
        return F.conv_transpose2d(x, self.weight.flip(2, 3).transpose(0, 1), self.bias)
