"""Few-shot classification by a pretrained timm network, with no training."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from gvae_cli.core import Settings, UserError, did_you_mean
from gvae_cli.data.pretrained import NETWORK, published
from gvae_cli.data.rasters import is_stack
from gvae_cli.model.devices import tune

DEFAULT = f"timm:{NETWORK}"
SIDE, STAGES = 224, 3
FOCUS = 0.3
"""The standard deviation of the window that pools a feature map, in half-widths. An even mean is mostly background."""
SHRINK = 0.5
"""The share of the mean standard deviation that is added to each feature's own, as a few examples know it poorly."""


def centre_mean(maps: Tensor) -> Tensor:
    """[N, C, h, w] → [N, C]"""
    down, across = (((2 * torch.arange(side, device=maps.device) + 1) / side - 1) / FOCUS for side in maps.shape[2:])
    return maps.flatten(2) @ (-(down[:, None].square() + across.square()) / 2).flatten().softmax(0)


class Pretrained:
    """Describes an image by the last stages of a network."""

    def __init__(self, name: str, weights: str | Path | None, device: torch.device) -> None:
        import timm  # Slow to import.

        self.name, variant = name, name.removeprefix("timm:")
        if name == variant or ":" in variant:
            raise UserError(f"--encoder takes timm:NAME, as in {DEFAULT}.")
        if not timm.is_model_pretrained(variant):
            raise did_you_mean("pretrained timm model", variant, timm.list_pretrained())
        cfg = timm.get_pretrained_cfg(variant)
        assert cfg is not None
        options: Settings = {"img_size": SIDE} if cfg.fixed_input_size and cfg.input_size[1] > 2 * SIDE else {}
        self.size = cfg.input_size[1:] if cfg.fixed_input_size and not options else (SIDE, SIDE)
        network = published(variant, weights, "--weights ", **options).eval().requires_grad_(False)
        if not hasattr(network, "forward_intermediates"):
            raise UserError(f"timm gives no inner features of {variant}. Name another --encoder, such as {DEFAULT}.")
        tune(device)
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.mean, self.std = (torch.tensor(each, device=device).view(3, 1, 1) for each in (cfg.mean, cfg.std))
        self.widths: list[int] = []
        """How many features each stage gives, once an image has been through."""

    def embed(self, x: Tensor) -> Tensor:
        """[N, C, H, W] in 0..1 → [N, E]"""
        if x.dim() != 4 or is_stack(x.shape[1:]):
            raise UserError(f"{self.name} takes grey or colour images. Train a model on this data, and give its CKPT.")
        return torch.cat([self.describe(chunk) for chunk in x.split(16)])

    def describe(self, x: Tensor) -> Tensor:
        x = (F.interpolate(x, self.size, mode="bilinear", antialias=True) - self.mean) / self.std
        stages = self.network.forward_intermediates(x, indices=STAGES, output_fmt="NCHW", intermediates_only=True)
        self.widths = [each.shape[1] for each in stages]
        return torch.cat([centre_mean(each) for each in stages], dim=1)

    def distances(self, sets: list[Tensor], queries: Tensor) -> Tensor:
        """W sets, [E, K, F] each, and [E, Q, F] → cosine distances, [E, Q, W].

        Features are standardised over the episode's examples, and so what all of those share does not count.
        """
        spread, centre = torch.std_mean(torch.cat(sets, dim=1), dim=1, keepdim=True)
        scales = [each + SHRINK * each.mean(2, keepdim=True) + 1e-9 for each in spread.split(self.widths, dim=2)]

        def unit(x: Tensor) -> Tensor:
            stages = zip((x - centre).split(self.widths, dim=2), scales, strict=True)
            return F.normalize(torch.cat([F.normalize(stage / scale, dim=2) for stage, scale in stages], 2), dim=2)

        return 1 - unit(queries) @ F.normalize(torch.stack([unit(each).mean(1) for each in sets], dim=1), dim=2).mT
