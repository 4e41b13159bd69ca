"""Any timm model as the encoder, with conv-vae's decoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gvae_backbones.conv_vae import SmallConfig, small_decoder
from gvae_cli.core import DataSpec, GaussianHead, Recipe, Settings, SimpleBackbone, UserError, did_you_mean

SMALLEST = 64
"""ImageNet models shrink an image 32 times, so smaller ones are enlarged first."""


class TimmConfig(SmallConfig):
    variant: str = "resnet18"
    """The timm model, which `timm:NAME` sets."""
    pretrained: bool = False
    """Whether the encoder starts from its published weights."""


class TimmEncoder(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, name: str, data: DataSpec, latent_dim: int) -> None:
        import timm  # Slow to import, and `gvae list` imports every backbone.

        super().__init__()
        self.network = timm.create_model(name, num_classes=0, in_chans=data.shape[0])
        settings = timm.data.resolve_model_data_config(self.network)
        zoom = max(1, SMALLEST / min(data.shape[1:]))
        fixed = timm.get_pretrained_cfg_value(name, "fixed_input_size") if timm.get_pretrained_cfg(name) else False
        self.size = tuple(settings["input_size"][1:]) if fixed else tuple(round(zoom * side) for side in data.shape[1:])
        for key in ("mean", "std"):
            values = torch.tensor(settings[key])
            self.register_buffer(key, (values if data.shape[0] == 3 else values.mean()).view(-1, 1, 1))
        try:
            features = self.features(data.shape[0])
        except (AssertionError, RuntimeError):  # Its blocks do not fit images of this size.
            least = timm.get_pretrained_cfg_value(name, "min_input_size") or settings["input_size"]
            self.size = tuple(least[1:])
            features = self.features(data.shape[0])
        self.head = GaussianHead(features, latent_dim)

    @torch.no_grad()
    def features(self, channels: int) -> int:
        return self.network.eval()(torch.zeros(1, channels, *self.size)).shape[1]

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.head(self.network((F.interpolate(x, self.size, mode="bilinear") - self.mean) / self.std))


class TimmVae(SimpleBackbone):
    """Any timm model as the encoder, as in timm:resnet18; --opt backbone.pretrained=true for its weights."""

    config_class = TimmConfig
    encoder: TimmEncoder

    def __init__(self, config: TimmConfig, data: DataSpec, latent_dim: int) -> None:
        import timm

        super().__init__(config, data, latent_dim)
        # Only timm's own architectures: a name such as hf-hub:... would make opening a checkpoint download.
        if not timm.is_model(config.variant) or ":" in config.variant:
            raise did_you_mean("timm model", config.variant, timm.list_models())
        try:
            self.encoder = TimmEncoder(config.variant, data, latent_dim)
        except (AssertionError, RuntimeError) as error:
            raise UserError(f"timm cannot build {config.variant} for this data: {error}") from error
        self.decoder = small_decoder(config, data, latent_dim)

    @classmethod
    def run_defaults(cls, recipe: Recipe, data: DataSpec) -> Settings:
        return {"train": {"steps": 2000, "batch_size": 64, "lr": 1e-3}} if recipe == "fast" else {}

    def start_from(self, examples: Tensor) -> None:
        """Pretrained weights are fetched here, and so never when a checkpoint is opened."""
        import timm

        if self.config.pretrained:
            try:
                source = timm.create_model(self.config.variant, True, num_classes=0, in_chans=self.data.shape[0])
            except Exception as error:  # The hub's clients raise errors of many families.
                raise UserError(
                    f"Could not get the pretrained weights of {self.config.variant} ({type(error).__name__}). "
                    "Check the network, or leave out backbone.pretrained."
                ) from error
            self.encoder.network.load_state_dict(source.state_dict())
