"""The networks whose features FID and KID compare."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from pickle import UnpicklingError
from tempfile import TemporaryDirectory
from typing import Any

import timm
import torch
from safetensors import SafetensorError
from safetensors.torch import load, load_file, save
from torch import Tensor
from torch.nn import functional as F
from torch_fidelity.feature_extractor_base import FeatureExtractorBase
from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3, FeatureExtractorInceptionV3

from gvae_cli.core import UserError
from gvae_cli.data.files import cache_home, cached
from gvae_cli.data.progress import progress_bar

INCEPTION = "inception-v3-compat"
ImageStream = Callable[[], Iterable[Tensor]]
"""Gives uint8 [3, H, W] images, of any sizes, each time that it is called."""


class TimmFeatures(FeatureExtractorBase):
    """A timm model's pooled features, as a torch-fidelity extractor named `timm:NAME`."""

    def __init__(
        self, name: str, features_list: list[str], feature_extractor_weights_path: str | None = None, **_: Any
    ) -> None:
        super().__init__(name, features_list)
        local = {"file": feature_extractor_weights_path} if feature_extractor_weights_path else None
        self.network = timm.create_model(name.removeprefix("timm:"), True, pretrained_cfg_overlay=local, num_classes=0)
        self.settings = timm.data.resolve_model_data_config(self.network)

    def forward(self, x: Tensor) -> tuple[Tensor]:
        mean, std = (torch.tensor(self.settings[key], device=x.device)[:, None, None] for key in ("mean", "std"))
        x = F.interpolate(x / 255, self.settings["input_size"][1:], mode="bilinear", antialias=True)
        return (self.network((x - mean) / std),)

    @staticmethod
    def get_provided_features_list() -> tuple[str]:
        return ("pooled",)

    @staticmethod
    def get_default_feature_layer_for_metric(metric: str) -> str:
        return "pooled"


def build(name: str, weights: Path | None) -> FeatureExtractorBase:
    """Just the network that was asked for, or the reason why it can't be had."""
    if name != INCEPTION and not (name.startswith("timm:") and timm.is_model(name.removeprefix("timm:"))):
        raise UserError(f"Unknown --features '{name}'. Give {INCEPTION}, or timm:NAME as in timm:resnet18.a1_in1k.")
    extractor, layer = (FeatureExtractorInceptionV3, "2048") if name == INCEPTION else (TimmFeatures, "pooled")
    if weights is None:
        try:
            return extractor(name, [layer], verbose=False)
        except Exception as error:  # The hub's clients raise errors of many families.
            source = f"Get {URL_INCEPTION_V3} and pass it" if name == INCEPTION else "Pass a local copy"
            raise UserError(
                f"Could not get the weights of {name} ({type(error).__name__}). {source} with --weights, or name "
                "another network, as in --features timm:resnet18.a1_in1k. "
                "Scores from different networks can't be compared."
            ) from error
    if not (weights := weights.expanduser()).is_file():
        raise UserError(f"{weights} does not exist.")
    try:
        # torch-fidelity unpickles without restriction, so it is given a copy that holds tensors alone.
        state = (
            load_file(weights) if weights.suffix == ".safetensors" else torch.load(weights, "cpu", weights_only=True)
        )
        with TemporaryDirectory() as folder:
            torch.save(state, copy := f"{folder}/weights.pth")
            return extractor(name, [layer], feature_extractor_weights_path=copy)
    except (
        RuntimeError,
        UnpicklingError,
        SafetensorError,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        OSError,
    ) as error:
        raise UserError(f"{weights} is cut short, or does not hold the weights of {name}. Get it again.") from error


def batches(images: Iterable[Tensor], most: int = 32) -> Iterator[Tensor]:
    """Runs of images of one size, so that each is resized once only, by the network."""
    run: list[Tensor] = []
    for image in images:
        if run and (image.shape != run[0].shape or len(run) == most or len(run) * image.numel() > 2**26):
            yield torch.stack(run)
            run = []
        run.append(image)
    yield torch.stack(run)


class Features:
    def __init__(self, name: str, weights: Path | None, device: torch.device) -> None:
        self.name, self.device = name, device
        self.extractor = build(name, weights).eval().requires_grad_(False)
        self.digest = hashlib.sha256(name.encode())
        for value in self.extractor.state_dict().values():
            self.digest.update(value.numpy().tobytes())
        self.extractor.to(device)

    def __call__(self, images: ImageStream) -> Tensor:
        """[N, features]"""
        shown = progress_bar(None, "image", iterable=images(), desc="Features")
        return torch.cat([self.extractor(batch.to(self.device))[0].cpu() for batch in batches(shown)])

    def cached(self, images: ImageStream) -> Tensor:
        """As a call, but kept under a hash of the network's weights and of every pixel."""
        digest = self.digest.copy()
        for image in images():
            digest.update(f"{image.shape}".encode() + image.numpy().tobytes())
        path = cache_home() / "features" / f"{digest.hexdigest()[:32]}.safetensors"
        return load(cached(path, lambda: save({"features": self(images)})))["features"]
