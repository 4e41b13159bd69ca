"""Ours: solves Eq. 3 for sprites directly, with no encoder.

Gradients only reach the nearest fit, so the loss alone leaves a sprite's angle, and often its size, to chance.
Here position and size come from the image's moments, and the angle from trying the whole circle.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gvae_cli.core import Alignment
from gvae_cli.core.warping import moments

ALIGNED = ("x", "y", "scale", "rotation")
ANGLES, RINGS = 128, 12
REACH = 2.2
"""The outermost ring, in radii of gyration."""
ROUNDS = 8
MOST_COMPONENTS, LEAST_SHARE = 4, 0.1
"""A principal component counts as content if it holds this share of the aligned sprites' variance."""
TIE = 0.2
"""Angles whose misfit is within this share of its range from the best count as equally good."""


def unrolled(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """[N, C, H, W] → each sprite's centre, [N, 2], its log-radius, [N], and its rings, [N, C·RINGS, ANGLES].

    Distances are in half-widths. Turning a sprite anticlockwise just shifts its rings along.
    """
    height, width = x.shape[2:]
    x, centre, radius = moments(x)
    radii = (torch.arange(RINGS, device=x.device)[:, None] + 0.5) * (REACH / RINGS)
    angles = torch.arange(ANGLES, device=x.device) * (2 * math.pi / ANGLES)
    circles = torch.stack([radii * angles.cos(), -radii * angles.sin()], dim=-1)
    right, below = (centre[:, None, None] + radius[:, None, None, None] * circles).unbind(-1)
    samples = F.grid_sample(x, torch.stack([right, below * (width / height)], dim=-1), align_corners=False)
    return centre, radius.log(), (radii.sqrt() * samples).flatten(1, 2)


class Aligner(nn.Module):
    """A PCA of sprites, each turned to the angle at which that PCA fits it best. Only training needs it."""

    frames: Tensor
    """[1 + K, C·RINGS, ANGLES]: the mean, then the orthonormal basis."""
    deviations: Tensor
    """[K]"""
    usual_size: Tensor
    """[1 + K]: the log-radius that goes with some content, as a linear function of it."""

    def __init__(self) -> None:
        super().__init__()
        for name in ("frames", "deviations", "usual_size"):
            self.register_buffer(name, torch.zeros(0), persistent=False)

    def fit(self, examples: Tensor, most: int) -> None:
        """Alternate between the angles and the PCA, first with the mean alone, which ties all to one upright."""
        _, size, rings = unrolled(examples)
        self.frames = rings.mean(0, keepdim=True)
        for limit in [0] * ROUNDS + [min(most, MOST_COMPONENTS)] * ROUNDS:
            shifts = self.misfit(rings)[0].argmin(1)[:, None, None] + torch.arange(ANGLES)
            upright = rings.gather(2, (shifts % ANGLES).expand_as(rings))
            centred = (upright - upright.mean(0)).flatten(1)
            variances, mixtures = (each.flip(-1) for each in torch.linalg.eigh(centred @ centred.T))
            count = min(limit, int((variances > LEAST_SHARE * variances.sum() + 1e-6).sum()))
            basis = F.normalize(mixtures[:, :count].T @ centred).unflatten(1, rings.shape[1:])
            self.frames = torch.cat([upright.mean(0, keepdim=True), basis])
        self.deviations = (variances[:count] / len(rings)).sqrt()
        content = centred @ basis.flatten(1).T / self.deviations
        self.usual_size = size @ F.pad(content, (1, 0), value=1) / len(rings)

    def misfit(self, rings: Tensor) -> tuple[Tensor, Tensor]:
        """At each angle, the PCA's squared error less a constant, [N, ANGLES], and its codes, [N, K, ANGLES]."""
        spectra = torch.einsum("nra,kra->nka", torch.fft.rfft(rings), torch.fft.rfft(self.frames).conj())
        products = torch.fft.irfft(spectra, ANGLES)
        codes = products[:, 1:] - (self.frames[1:] * self.frames[0]).sum((1, 2))[:, None]
        return -2 * products[:, 0] - codes.square().sum(1), codes

    def forward(self, x: Tensor) -> Alignment:
        centre, size, rings = unrolled(x)
        misfit, codes = self.misfit(rings)
        best, worst = misfit.aminmax(dim=1, keepdim=True)
        dips = (misfit <= misfit.roll(1, 1)) & (misfit <= misfit.roll(-1, 1))
        fits = dips & (misfit <= best + TIE * (worst - best))
        angles = torch.fft.fftfreq(ANGLES, 1 / (2 * math.pi), device=x.device)
        nearest = torch.where(fits, angles.abs(), math.inf).argmin(1)
        drawn = (fits * (1 + torch.rand_like(misfit))).argmax(1)
        content = codes.take_along_dim(nearest[:, None, None], dim=2)[..., 0] / self.deviations
        scale = size - F.pad(content, (1, 0), value=1) @ self.usual_size
        pose = {"x": centre[:, 0], "y": centre[:, 1], "scale": scale, "rotation": angles[nearest]}
        return Alignment(pose, angles[drawn], content)
