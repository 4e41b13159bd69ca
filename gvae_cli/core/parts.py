"""What all parts share, and the interfaces of objectives, guides and adversaries."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from gvae_cli.core.dial import Dial
from gvae_cli.core.spaces import DecoderInput, ExportedLatents, ModelLatents
from gvae_cli.core.spec import Config, DataSpec, Recipe, Settings
from gvae_cli.core.step import Batch, Posterior, Step, Terms


class Part(nn.Module, ABC):
    """A backbone, objective or guide. The first line of its docstring is what `gvae list` shows.

    Parts draw random numbers from torch's global generator, which the engine seeds for each step, and keep
    their state in parameters and buffers. A part that can't work with its data raises `UserError`.
    """

    config_class: ClassVar[type[Config]] = Config

    def __init__(self, config: Any, data: DataSpec) -> None:
        super().__init__()
        self.config = config
        self.data = data

    @classmethod
    def defaults(cls, recipe: Recipe, data: DataSpec) -> Settings:
        """Values for this part's config that depend on the recipe, or on the size of the data."""
        return {}

    @classmethod
    def run_defaults(cls, recipe: Recipe, data: DataSpec) -> Settings:
        """Values that this part suggests for the rest of the run, such as `{"train": {"lr": 1e-3}}`."""
        return {}

    def start_from(self, examples: Tensor) -> None:
        """Initialise from a few hundred training examples, [N, *shape], before the first step."""

    @abstractmethod
    def losses(self, step: Step) -> Terms:
        """This part's share of the loss. Validation calls it too, in evaluation mode."""


class Objective(Part):
    """Regularises the posterior."""

    variational: ClassVar[bool] = True
    """Whether the posterior's variance means anything, and so whether there is an ELBO."""

    def __init__(self, config: Any, data: DataSpec, latent_dim: int) -> None:
        super().__init__(config, data)
        self.latent_dim = latent_dim

    def draw(self, posterior: Posterior) -> ModelLatents:
        """The latents to decode: [S, D]."""
        return posterior.sample()

    def decodable(self, z: ModelLatents) -> ModelLatents:
        """Posterior means, or users' latents, in the form that `draw` gives."""
        return z

    def kl(self, step: Step) -> Tensor:
        """The divergence from the prior, unweighted, for the reported ELBO."""
        return step.kl()

    @classmethod
    def claim(cls, config: Any, data: DataSpec) -> int:
        """How many latents, at the end, the objective keeps from the guides."""
        return 0

    def dials(self) -> list[Dial]:
        """The dials over those latents."""
        return []


@dataclass(frozen=True)
class Layout:
    """Where a guide's latents lie. Guided slots come first, and those from `free` on belong to no guide.

    Any past `total` are the objective's, and guides leave them alone.
    """

    start: int
    stop: int
    free: int
    total: int

    def own(self, z: Tensor) -> Tensor:
        return z[..., self.start : self.stop]

    def others(self, z: Tensor) -> Tensor:
        return torch.cat([z[..., : self.start], z[..., self.stop : self.total]], dim=-1)

    def unguided(self, z: Tensor) -> Tensor:
        return z[..., self.free : self.total]

    def with_unguided(self, z: Tensor, unguided: Tensor) -> Tensor:
        return torch.cat([z[..., : self.free], unguided, z[..., self.total :]], dim=-1)


class Guide(Part):
    """Claims named slots of the latent vector and gives loss terms on them."""

    def __init__(self, config: Any, data: DataSpec, layout: Layout) -> None:
        super().__init__(config, data)
        self.layout = layout

    @classmethod
    @abstractmethod
    def claim(cls, config: Any, data: DataSpec) -> int:
        """How many slots the guide needs."""

    @abstractmethod
    def dials(self) -> list[Dial]:
        """The dials over the guide's slots, in order."""

    @property
    def modulates(self) -> bool:
        """Whether the backbone should let the guide's slots steer every layer of its decoder."""
        return False

    def views(self, batch: Batch) -> Batch:
        """The batch to encode, if the guide needs views of its own in it."""
        return batch

    def shown(self, z: ModelLatents, batch: Batch | None = None) -> DecoderInput:
        """Model latents → decoder input. `batch` is given only for the loss, in training and in validation."""
        return z

    def sketch(self, z: ModelLatents) -> Tensor | None:
        """[N, D] → what the guide's own decoder draws, if it has one: [N, C, h, w]."""
        return None

    def finish(self, encode: Callable[[], Posterior], steps: int) -> None:
        """Any fitting that waits until `steps` of training are over. `encode` gives shuffled training examples."""

    def exported(self, posterior: Posterior) -> Posterior:
        """Model latents → exported latents."""
        return posterior

    def imported(self, z: ExportedLatents) -> ModelLatents:
        """The inverse of `exported`."""
        return z

    def edited(self, before: ExportedLatents, after: ExportedLatents) -> ModelLatents:
        """The model latents to decode when a user changes `before` to `after`."""
        return self.imported(after)


class Adversary(nn.Module, ABC):
    """A network trained against the model. A part owns one by holding it as a submodule.

    Its parameters are frozen while the model updates, so a part's loss can pass through it. It then takes
    its own step on `forward(step)`, with the latents detached. Such a loss moves with the adversary, so a part
    leaves it out in evaluation mode, where losses from different steps are compared.
    """

    def optimiser(self, parameters: Iterable[nn.Parameter], **options: Any) -> torch.optim.Optimizer:
        return torch.optim.Adam(parameters, lr=1e-3, **options)

    @abstractmethod
    def forward(self, step: Step) -> Terms:
        """The adversary's own loss."""
