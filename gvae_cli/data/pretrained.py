"""Published networks, and the early layers of one, whose features say how alike two images look."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

from gvae_cli.core import UserError
from gvae_cli.data.rasters import is_stack

NETWORK = "resnet18.a1_in1k"
SMALLEST = 32
"""Smaller images are enlarged, as the network shrinks them eight times."""


def published(name: str, weights: str | Path | None, flag: str, remedy: str = "", **options: Any) -> nn.Module:
    """A timm model with its published weights: from the hub, or from the copy that `flag` names."""
    import timm  # Slow to import.

    url = f"https://huggingface.co/timm/{name}/resolve/main/model.safetensors"
    local = {"file": str(Path(weights).expanduser())} if weights else None
    if local and not Path(local["file"]).is_file():
        raise UserError(f"{flag}{weights}: that is not a file. Save {url} there.")
    try:
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=local, **options)
    except Exception as error:  # The hub's clients, and the readers of weights, raise errors of many families.
        fault = f"{weights} does not hold" if weights else f"Could not download ({type(error).__name__})"
        raise UserError(f"{fault} the weights of {name}. Get {url} and pass {flag}FILE{remedy}.") from error


def resnet(weights: str | None) -> nn.Module:
    remedy = ", or train a softer model without the perceptual loss, with --opt train.perceptual=0"
    return published(NETWORK, weights, "--opt train.perceptual_weights=", remedy)


def fold_norms(module: nn.Module) -> None:
    """In a ResNet, each batch norm follows the convolution before it, and a frozen one can join it."""
    before = ("", module)
    for name, child in list(module.named_children()):
        if isinstance(child, nn.BatchNorm2d) and isinstance(before[1], nn.Conv2d):
            setattr(module, before[0], fuse_conv_bn_eval(before[1], child))
            setattr(module, name, nn.Identity())
        fold_norms(child)
        before = (name, child)


class EarlyLayers(nn.Module):
    """[N, C, H, W] in 0..1 → the feature maps at a quarter and an eighth of its size. Channels go by threes."""

    mean: Tensor
    std: Tensor

    def __init__(self, weights: str | None) -> None:
        super().__init__()
        with torch.random.fork_rng([]):
            fold_norms(network := resnet(weights).eval().requires_grad_(False))
        layers, settings = dict(network.named_children()), vars(network)["pretrained_cfg"]
        # A ReLU gives the same after the pooling as before it, for a quarter of the work.
        self.first = nn.Sequential(layers["conv1"], layers["maxpool"], layers["act1"], layers["layer1"])
        self.second = layers["layer2"]
        for key in ("mean", "std"):
            self.register_buffer(key, torch.tensor(settings[key]).view(3, 1, 1))
        self.to(memory_format=torch.channels_last)

    def forward(self, x: Tensor) -> list[Tensor]:
        if (side := min(x.shape[2:])) < SMALLEST:
            x = F.interpolate(x, scale_factor=SMALLEST / side, mode="bilinear")
        count = len(x)
        if is_stack(x.shape[1:]):
            x = torch.cat([x, x[:, : -x.shape[1] % 3]], dim=1).reshape(-1, 3, *x.shape[2:])
        fine = self.first(((x - self.mean) / self.std).contiguous(memory_format=torch.channels_last))
        return [
            each.unflatten(0, (count, -1)).flatten(1, 2) if len(x) > count else each
            for each in (fine, self.second(fine))
        ]
