"""Fits each image by a warped template, whose pose and content are the latents (Eq. 4)."""

import math
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gvae_cli.core import (
    Alignment,
    Batch,
    DataSpec,
    Dial,
    Guide,
    Layout,
    Recipe,
    Settings,
    Step,
    Terms,
    UserError,
)
from gvae_cli.core.gaps import filled
from gvae_plugins.guides.unsupervised.alignment import ALIGNED, Aligner
from gvae_plugins.guides.unsupervised.config import PcaConfig
from gvae_plugins.guides.unsupervised.copies import contrast_loss, invariance_loss, jitter, moved, with_copies
from gvae_plugins.guides.unsupervised.equations import deformable_pca_loss, deformed, orthogonality_loss, unit_norm_loss


class DeformablePca(Guide):
    """Deformable PCA: pose dials such as rotation and scale, without labels."""

    config_class = PcaConfig
    units: Tensor
    down: Tensor
    across: Tensor
    """Average an image's rows and columns to the template's. Apple's GPUs can't pool sizes that do not divide."""

    def __init__(self, config: PcaConfig, data: DataSpec, layout: Layout) -> None:
        super().__init__(config, data, layout)
        if config.deform and not data.is_image:
            raise UserError("Vectors have no pose to deform. Use --deform none, or another --guide.")
        if config.deform and data.set_size > 1:
            raise UserError(
                "This backbone's latent describes a whole set of images, which has no one pose. "
                "Use --guide supervised, or --deform none."
            )
        content = layout.total - self.claim(config, data)
        self.shape = (data.shape[0], *(math.ceil(side / config.shrink) for side in data.shape[1:]))
        for name, side, fewer in zip(("down", "across"), data.shape[1:], self.shape[1:], strict=False):
            self.register_buffer(name, F.adaptive_avg_pool1d(torch.eye(side), fewer), persistent=False)
        self.basis = nn.Parameter(0.01 * torch.randn(content, math.prod(self.shape)))
        self.mean = nn.Parameter(first_template(self.shape, config.start)) if config.template == "logistic" else None
        units = [getattr(config.units, name) for name in config.deform]
        self.register_buffer("units", torch.tensor(units), persistent=False)
        self.to_pose = nn.Linear(config.latents, len(units), bias=False) if config.latents and units else None
        aligns = config.alignment and not config.latents and set(ALIGNED) & set(config.deform)
        self.aligner = Aligner() if aligns else None
        # Another guide may want the content for itself, and without a rotation dial the content must hold the angle.
        alone = (layout.start, layout.stop) == (0, layout.free)
        self.pins_content = alone and "rotation" in config.deform
        self.contrasts = bool(alone and config.contrast and content >= config.contrast_from)
        unaligned = set(config.deform) - set(ALIGNED if self.aligner else ())
        self.warps_copies = bool((config.equivariance and unaligned) or (self.contrasts and config.deform))

    def start_from(self, examples: Tensor) -> None:
        if self.aligner is not None:
            self.aligner.fit(examples, most=self.layout.total - self.layout.free)

    @classmethod
    def defaults(cls, recipe: Recipe, data: DataSpec) -> Settings:
        if recipe == "paper":
            return {"template": "linear", "anchored": 0, "equivariance": 0}
        return {"shrink": math.ceil(max(data.shape[1:], default=1) / 40), "contrast": 30}

    @classmethod
    def claim(cls, config: PcaConfig, data: DataSpec) -> int:
        return config.latents if config.latents and config.deform else len(config.deform)

    def dials(self) -> list[Dial]:
        if self.to_pose is not None:
            return [Dial(name="pose", kind="embedding", slots=tuple(range(self.layout.start, self.layout.stop)))]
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

    def deformation(self, z: Tensor) -> Tensor:
        """[N, D] → a value for each pose, in latent units: [N, P]."""
        return self.layout.own(z) if self.to_pose is None else self.to_pose(self.layout.own(z))

    def pose(self, slots: Tensor) -> dict[str, Tensor]:
        """[N, P] in latent units → each pose in its own units, [N]."""
        return dict(zip(self.config.deform, (slots * self.units).unbind(1), strict=True))

    def template(self, content: Tensor) -> Tensor:
        """z_cont Bᵀ in Eq. 3: [N, K] → [N, *shape]."""
        flat = content @ self.basis
        return (flat if self.mean is None else (flat + self.mean).sigmoid()).view(-1, *self.shape)

    def sketch(self, z: Tensor) -> Tensor:
        return deformed(self.template(self.layout.others(z)), self.pose(self.deformation(z)))

    def views(self, batch: Batch) -> Batch:
        if self.warps_copies:
            batch = self.copied(batch)
        return batch if self.aligner is None else replace(batch, alignment=self.aligner(batch.x[:, 0]))

    def copied(self, batch: Batch) -> Batch:
        """Contrast needs pairs, and so takes half of the batch."""
        if not (copies := int(len(batch.x) * (0.5 if self.contrasts else self.config.warped))):
            return batch
        change = (2 * torch.rand(copies, len(self.units), device=batch.x.device) - 1) * self.config.reach
        bend = jitter(copies, not {"x", "y"} & set(self.config.deform), change.device) if self.contrasts else None
        return with_copies(batch, self.pose(change), bend)

    def copy_losses(self, mean: Tensor, warps: dict[str, Tensor]) -> Terms:
        """Ours: a known warp must move the pose means, in [S, D], by just that warp, and leave the content alone."""
        config, copies, content = self.config, len(next(iter(warps.values()))), self.layout.unguided(mean)
        expected = moved(self.pose(self.deformation(mean[:copies])), warps)
        found = self.pose(self.deformation(mean[-copies:]))
        missed = (torch.stack([found[name] - expected[name] for name in found], 1) / self.units).square().sum() / copies
        if self.contrasts:
            contrast = config.contrast * contrast_loss(content, copies)
            return {"equivariance": config.equivariance * missed, "contrast": contrast}
        return {"equivariance": config.equivariance * (missed + invariance_loss(content, copies))}

    def aligned(self, z: Tensor, pose: dict[str, Tensor]) -> Tensor:
        """z, [S, D], with each pose that the aligner found in place of the encoder's."""
        latents = list(z.unbind(1))
        for slot, name in enumerate(self.config.deform, self.layout.start):
            if name in pose:
                latents[slot] = pose[name] / getattr(self.config.units, name)
        return torch.stack(latents, dim=1)

    def alignment_loss(self, z: Tensor, found: Alignment) -> Tensor:
        """Ours: the distance of the latents, [S, D], from the pose and content that the aligner found."""
        wanted = self.aligned(z.detach(), found.pose)
        if self.pins_content:
            self.layout.unguided(wanted)[:, : found.content.shape[1]] = found.content
        return F.smooth_l1_loss(z, wanted, beta=0.2, reduction="sum") / len(z)

    def shown(self, z: Tensor, batch: Batch | None = None) -> Tensor:
        """In training the decoder gets the true pose, so that no other latent has a reason to hold any of it.

        Any angle that fits will do, which teaches the decoder to turn a symmetric sprite all the way round.
        Validation gets it too: the encoder's pose is rough until late, and would make a sharper decoder look worse.
        """
        if batch is None or (found := batch.alignment) is None:
            return z
        return self.aligned(z, found.pose | {"rotation": found.any_angle})

    def losses(self, step: Step) -> Terms:
        """L_DPCA, which Eq. 4 adds to the negative ELBO, and our terms."""
        config, batch = self.config, step.batch
        content = self.layout.others(step.z)
        if config.anchored and config.deform and self.mean is not None and self.aligner is None:
            content = content * (torch.rand_like(content[:, :1]) >= config.anchored)
        template = self.template(content)
        x = batch.x.mean(1)
        if x.shape != template.shape:
            x = self.down.T @ x @ self.across
        x = x if self.data.is_image else filled(x, template)
        # Logits are of order one at every pixel, so a logistic basis is measured by its root mean square.
        basis = self.basis if self.mean is None else self.basis / math.sqrt(self.basis.shape[1])
        terms = {
            "pca": config.weight * deformable_pca_loss(x, template, self.pose(self.deformation(step.z))),
            "orthogonality": config.orthogonality * orthogonality_loss(basis),
        }
        if config.unit_norm:
            terms["unit_norm"] = config.unit_norm * unit_norm_loss(basis)
        if batch.alignment is not None:
            terms["alignment"] = config.alignment * self.alignment_loss(step.z, batch.alignment)
        if batch.warps is not None:
            terms |= self.copy_losses(step.posterior.mean, batch.warps)
        return terms


def first_template(shape: tuple[int, ...], start: str) -> Tensor:
    """The starting mean template, in logits."""
    if start == "flat":
        return torch.full((math.prod(shape),), -2.0 if shape[0] == 1 else 0.0)
    down, across = (torch.linspace(-1, 1, side) for side in shape[1:])
    radius = torch.hypot(down[:, None], across)
    return (12 * (0.25 - radius)).clamp(min=-5).expand(shape).flatten().clone()
