"""Deformable PCA (Section 3.2 of the paper), and our equivariance term."""

import math
from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator
from torch import Tensor, nn
from torch.nn import functional as F

from gvae_cli.core import (
    POSES,
    Batch,
    Config,
    DataSpec,
    Dial,
    Guide,
    Layout,
    Recipe,
    Settings,
    Step,
    Terms,
    UserError,
    Words,
    did_you_mean,
    pose_matrix,
    warp,
)


class Units(Config):
    """What one unit of each pose latent means: radians, log-scale, half-widths, shear."""

    rotation: PositiveFloat = 0.25
    scale: PositiveFloat = 0.1
    x: PositiveFloat = 0.1
    y: PositiveFloat = 0.1
    shear: PositiveFloat = 0.2


class PcaConfig(Config):
    deform: Words = ("rotation", "scale")
    units: Units = Units()
    template: Literal["linear", "logistic"] = "logistic"
    """`linear` is Eq. 3; `logistic` adds a mean image and squashes the sum into 0..1."""
    shrink: PositiveInt = 1
    """The images are fitted at 1/shrink of their size."""
    weight: NonNegativeFloat = 1.0
    anchored: float = Field(0.5, ge=0, lt=1)
    """The share of each batch that is fitted by the mean image alone, which ties every pose to one upright."""
    orthogonality: NonNegativeFloat = 1.0
    unit_norm: NonNegativeFloat = 0.0
    equivariance: NonNegativeFloat = 20.0
    warped: float = Field(0.25, gt=0, le=0.5)
    """The share of each batch given to warped copies, for the equivariance term."""
    reach: PositiveFloat = 2.0
    """The largest warp of a copy, in units."""

    @field_validator("deform")
    @classmethod
    def known_poses(cls, deform: tuple[str, ...]) -> tuple[str, ...]:
        if deform == ("none",):
            return ()
        for name in deform:
            if name not in POSES:
                raise did_you_mean("deformation", name, [*POSES, "none (alone)"])
        return tuple(dict.fromkeys(deform))


def deformable_pca_loss(x: Tensor, template: Tensor, pose: dict[str, Tensor]) -> Tensor:
    """The first term of Eq. 3, ‖x − τ(z_def) ∘ template‖². Both images are [N, C, H, W]; poses are [N]."""
    fitted = warp(template, pose_matrix(pose)) if pose else template
    return (x - fitted).square().sum() / len(x)


def orthogonality_loss(basis: Tensor) -> Tensor:
    """The second term of Eq. 3, Σ_{k, j≠k} (b_kᵀ b_j)². The basis is [K, pixels]."""
    return 2 * (basis @ basis.T).triu(1).square().sum()


def unit_norm_loss(basis: Tensor) -> Tensor:
    """The optional term under Eq. 3, Σ_k (b_kᵀ b_k − 1)². The basis is [K, pixels]."""
    return (basis.square().sum(1) - 1).square().sum()


def moved(pose: dict[str, Tensor], change: dict[str, Tensor]) -> dict[str, Tensor]:
    """The pose of an object once its image is warped by `change`. Exact, but to first order with shear."""
    position = (pose_matrix(change)[:, :, :2] @ pose_matrix(pose)[:, :, 2:])[:, :, 0]
    start = pose | {"x": position[:, 0], "y": position[:, 1]}
    return {name: start[name] + change[name] for name in pose}


class DeformablePca(Guide):
    """Deformable PCA: pose dials such as rotation and scale, without labels."""

    config_class = PcaConfig
    units: Tensor

    def __init__(self, config: PcaConfig, data: DataSpec, layout: Layout) -> None:
        super().__init__(config, data, layout)
        if config.deform and not data.is_image:
            raise UserError("Vectors have no pose to deform. Use --deform none, or another --guide.")
        if config.deform and data.set_size > 1:
            raise UserError(
                "This backbone's latent describes a whole set of images, which has no one pose. "
                "Use --guide supervised, or --deform none."
            )
        content = layout.total - len(config.deform)
        self.shape = (data.shape[0], *(math.ceil(side / config.shrink) for side in data.shape[1:]))
        self.basis = nn.Parameter(0.01 * torch.randn(content, math.prod(self.shape)))
        self.mean = nn.Parameter(blob(self.shape, data.has_sprites)) if config.template == "logistic" else None
        units = [getattr(config.units, name) for name in config.deform]
        self.register_buffer("units", torch.tensor(units), persistent=False)

    @classmethod
    def defaults(cls, recipe: Recipe, data: DataSpec) -> Settings:
        settings: Settings = {} if data.is_image else {"deform": ()}
        if data.has_sprites:
            shift = round(data.position_spread, 2)
            units = {"rotation": 0.8, "scale": 0.24, "x": shift, "y": shift}
            settings = {"deform": ("x", "y", "scale", "rotation"), "units": units}
            if recipe == "fast":
                # No rotation: a symmetric sprite has no one angle, and the dial would stay dead.
                settings |= {"deform": ("x", "y", "scale"), "weight": 2, "equivariance": 2, "reach": 0.75}
        if recipe == "fast" and data.is_image:
            settings["shrink"] = math.ceil(max(data.shape[1:]) / 40)
        if recipe == "paper":
            settings |= {"template": "linear", "anchored": 0, "equivariance": 0}
        return settings

    @classmethod
    def claim(cls, config: PcaConfig, data: DataSpec) -> int:
        return len(config.deform)

    def dials(self) -> list[Dial]:
        dials = []
        for slot, name in enumerate(self.config.deform, self.layout.start):
            unit, suffix = getattr(self.config.units, name), ""
            if name == "rotation":
                unit, suffix = math.degrees(unit), "°"
            elif name in ("x", "y"):
                unit, suffix = unit * self.data.shape[2] / 2, "px"
            kind: Literal["factor", "linear"] = "factor" if name == "scale" else "linear"
            dials.append(Dial(name=name, kind=kind, slots=(slot,), unit=unit, suffix=suffix))
        return dials

    def pose(self, slots: Tensor) -> dict[str, Tensor]:
        """z_def, [N, P] → each pose in its own units, [N]."""
        return dict(zip(self.config.deform, (slots * self.units).unbind(1), strict=True))

    def template(self, content: Tensor) -> Tensor:
        """z_cont Bᵀ in Eq. 3: [N, K] → [N, *shape]."""
        flat = content @ self.basis
        return (flat if self.mean is None else (flat + self.mean).sigmoid()).view(-1, *self.shape)

    def views(self, batch: Batch) -> Batch:
        """Replace the end of the batch with its start under known warps."""
        copies = int(len(batch.x) * self.config.warped)
        if not (self.config.equivariance and self.config.deform and copies):
            return batch
        change = (2 * torch.rand(copies, len(self.units), device=batch.x.device) - 1) * self.config.reach
        warped = warp(batch.x[:copies, 0], pose_matrix(self.pose(change)))
        # A warp may change an attribute, such as size, so the copies go unlabelled.
        labels = {
            name: torch.cat([label[:-copies], torch.full_like(label[:copies], math.nan)])
            for name, label in batch.labels.items()
        }
        x = torch.cat([batch.x[:-copies], warped[:, None]])
        return Batch(x, labels, batch.notes | {"warp": change})

    def equivariance_loss(self, mean: Tensor, change: Tensor) -> Tensor:
        """Ours: a known warp must move the pose means by just that warp, and leave the content alone.

        `mean` is [S, D] and `change` is [copies, P]; the last rows of `mean` are the copies of the first.
        """
        original, copy = mean[: len(change)], mean[-len(change) :]
        expected = moved(self.pose(self.layout.own(original)), self.pose(change))
        pose_error = self.layout.own(copy) - torch.stack(list(expected.values()), 1) / self.units
        content_error = self.layout.unguided(copy - original)
        return (pose_error.square().sum() + content_error.square().sum()) / len(change)

    def losses(self, step: Step) -> Terms:
        """L_DPCA, which Eq. 4 adds to the negative ELBO."""
        config = self.config
        content = self.layout.others(step.z)
        if config.anchored and config.deform and self.mean is not None:
            content = content * (torch.rand_like(content[:, :1]) >= config.anchored)
        template = self.template(content)
        x = step.batch.x.mean(1)
        if x.shape != template.shape:
            x = F.adaptive_avg_pool2d(x, (self.shape[1], self.shape[2]))
        fit = deformable_pca_loss(x, template, self.pose(self.layout.own(step.z)))
        # Logits are of order one at every pixel, so a logistic basis is measured by its root mean square.
        basis = self.basis if self.mean is None else self.basis / math.sqrt(self.basis.shape[1])
        terms = {
            "pca": config.weight * fit,
            "orthogonality": config.orthogonality * orthogonality_loss(basis),
        }
        if config.unit_norm:
            terms["unit_norm"] = config.unit_norm * unit_norm_loss(basis)
        if "warp" in step.batch.notes:
            error = self.equivariance_loss(step.posterior.mean, step.batch.notes["warp"])
            terms["equivariance"] = config.equivariance * error
        return terms


def blob(shape: tuple[int, ...], sprites: bool) -> Tensor:
    """The starting mean template, in logits. A centred blob gives the shifts a gradient from the start."""
    if not sprites:
        return torch.full((math.prod(shape),), -2.0 if shape[0] == 1 else 0.0)
    down, across = (torch.linspace(-1, 1, side) for side in shape[1:])
    radius = torch.hypot(down[:, None], across)
    return (12 * (0.25 - radius)).clamp(min=-5).expand(shape).flatten().clone()
