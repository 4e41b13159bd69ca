"""FiLM (Perez et al., 2018): some latents scale and shift the features of every layer of a decoder."""

from collections import OrderedDict
from collections.abc import Iterator

import torch
from torch import Tensor, nn


def unnested(layers: nn.Sequential) -> Iterator[nn.Module]:
    for layer in layers:
        yield from unnested(layer) if type(layer) is nn.Sequential else [layer]


def input_width(layer: nn.Module) -> int:
    """0 for a layer that mixes no features."""
    if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
        return layer.in_channels
    return layer.in_features if isinstance(layer, nn.Linear) else 0


class Film(nn.Sequential):
    """The same layers under the same names, and at first the same function.

    The modulation is linear in the latents, so that it carries over to combinations that training lacked.
    """

    def __init__(self, layers: nn.Sequential, slots: slice) -> None:
        super().__init__(OrderedDict(layers._modules))
        self.slots = slots
        self.widths = [input_width(layer) for layer in unnested(layers)]
        if any(self.widths):  # The first layer has the latents themselves.
            self.widths[next(i for i, width in enumerate(self.widths) if width)] = 0
        self.modulation = nn.Parameter(torch.zeros(slots.stop - slots.start, 2 * sum(self.widths)))

    def forward(self, z: Tensor) -> Tensor:
        h, amounts = z, (z[:, self.slots] @ self.modulation).split([2 * width for width in self.widths], dim=1)
        for layer, amount in zip(unnested(self), amounts, strict=True):
            if amount.shape[1]:
                spread = (1,) * (h.dim() - 2)
                shape = (2, *spread, -1) if isinstance(layer, nn.Linear) else (2, -1, *spread)
                scale, shift = amount.unflatten(1, shape).unbind(1)
                h = torch.addcmul(shift, h, 1 + scale)
            h = layer(h)
        return h
