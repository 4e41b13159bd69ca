"""Ours: draws each image of a set as a bent copy of one template, as Eq. 3 does with an affine warp.

Strokes that lie a little apart in each image would average to a smudge. Here the bends account for that, so the
template stays sharp. It is a coarse map, and not a vector, so that what is learned of one stroke holds for any other.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gvae_backbones.centring import FARTHEST, PLACES, Centring
from gvae_backbones.photo_networks import Residual, normalised
from gvae_backbones.statistician_networks import Conditional, gaussian_kl
from gvae_cli.core import GaussianHead, Posterior
from gvae_cli.core.layers import Grid, last_doubling

COARSEST = 8
"""The template's longer side is at most this."""
NARROW, WIDE, CODES = 32, 64, 8
"""Channels in the fine maps, in the coarse ones, and in the template."""
REACH = 0.15
"""One unit of a bend, in half-widths."""
PLACE_LOGVAR = -6.0


@dataclass
class Explained:
    """Sets of images, encoded and drawn again. The KLs are sums."""

    logits: Tensor
    template_kl: Tensor
    private_kl: Tensor


def convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    return normalised(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), outputs)


def doubling(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(*normalised(nn.ConvTranspose2d(inputs, outputs, 4, 2, 1, bias=False), outputs))


class TemplateDecoder(nn.Module):
    """A set has a template t, between its context c and each image's private z. A place is the end of z."""

    background: Tensor

    def __init__(self, shape: tuple[int, ...], context_dim: int, private_dim: int, centre: bool) -> None:
        super().__init__()
        halvings = max(2, math.ceil(math.log2(max(shape[1:]) / COARSEST)))
        rows, columns = (math.ceil(side / 2**halvings) for side in shape[1:])
        self.private_dim, self.grid = private_dim, Grid(rows, columns)
        self.centring = Centring(radius=0.56) if centre else None
        self.register_buffer("background", torch.zeros(shape[0], 1, 1))
        widths = [*[NARROW // 2] * (halvings - 2), NARROW]

        self.features = nn.Sequential(*convolution(shape[0], widths[0], 5, 2))
        for narrow, wide in pairwise([*widths, WIDE]):
            self.features.extend(convolution(narrow, wide, stride=2))
        self.features.extend(convolution(WIDE, WIDE))
        self.codes = nn.Conv2d(WIDE, 2 * CODES, 1)
        self.template_prior = Conditional(context_dim, CODES * rows * columns, deep=False)
        self.expand = nn.Sequential(*convolution(CODES, WIDE), Residual(WIDE), Residual(WIDE))

        self.inference = nn.Sequential(
            *convolution(2 * WIDE, WIDE, 1),
            *convolution(WIDE, WIDE, stride=2),
            nn.Flatten(),
            GaussianHead(WIDE * math.ceil(rows / 2) * math.ceil(columns / 2), private_dim, start_logvar=-2),
        )
        self.place_prior = Conditional(context_dim, len(PLACES), deep=False) if centre else None

        self.spread = nn.Sequential(
            nn.Linear(private_dim + len(PLACES) * centre, WIDE), nn.SiLU(), nn.Linear(WIDE, 16 * rows * columns)
        )
        self.join = nn.Sequential(*convolution(WIDE + 16, WIDE))
        self.coarse_bend, self.fine_bend = nn.Linear(private_dim, 2 * 4 * 4), nn.Conv2d(WIDE, 2, 1, bias=False)
        nn.init.normal_(self.coarse_bend.weight, std=0.02)
        nn.init.zeros_(self.fine_bend.weight)
        self.shared, self.own = doubling(WIDE, NARROW), doubling(WIDE, NARROW)
        self.finish = nn.Sequential(
            *convolution(NARROW, NARROW),
            *(doubling(wide, narrow) for wide, narrow in pairwise(reversed(widths))),
            last_doubling(widths[0], shape),
        )

    def start_from(self, examples: Tensor) -> None:
        self.background.copy_(examples.transpose(0, 1).flatten(1).median(1).values.logit(1e-3).view(-1, 1, 1))
        if self.centring is not None:
            self.centring.fit(examples)

    def read(self, sets: Tensor) -> tuple[Posterior, Tensor, Tensor | None]:
        """[S, K, C, H, W] → q(t | D), [S, T]; and each image's features and place, [S·K, ...]."""
        x = sets.flatten(0, 1)
        places = self.centring.places(x) if self.centring else None
        features = self.features(self.centring.centred(x, places) if self.centring and places is not None else x)
        codes = self.codes(features).float().unflatten(0, sets.shape[:2]).mean(1).permute(0, 2, 3, 1)
        mean, logvar = (each.flatten(1) for each in codes.chunk(2, dim=-1))
        return Posterior(mean, (logvar - 3).clamp(-20, 10)), features, places

    def bent(self, maps: Tensor, bends: list[Tensor]) -> Tensor:
        """[S, C, h, w] and coarse displacements, [S·K, 2, ...] each → [S·K, C, h, w]"""
        sets, _, height, width = maps.shape
        down, across = ((2 * torch.arange(side, device=maps.device) + 1) / side - 1 for side in (height, width))
        grid = torch.stack(torch.meshgrid(across, down, indexing="xy"), dim=-1)
        for bend in bends:
            fine = F.interpolate(bend.float(), (height, width), mode="bilinear", align_corners=True)
            grid = grid + REACH * fine.permute(0, 2, 3, 1)
        # A set's grids stand in one column, so that its maps need no copying.
        tall = F.grid_sample(maps.float(), grid.nan_to_num().reshape(sets, -1, width, 2), align_corners=False)
        return tall.permute(0, 2, 3, 1).reshape(-1, height, width, maps.shape[1]).permute(0, 3, 1, 2)

    def logits(self, expanded: Tensor, private: Tensor, places: Tensor | None, members: int) -> Tensor:
        """p(x | t, z), for the `members` images of each template."""
        own = self.spread(private if places is None else torch.cat([private, places.clamp(-FARTHEST, FARTHEST)], dim=1))
        joined = self.join(torch.cat([expanded.repeat_interleave(members, 0), self.grid(own)], dim=1))
        bends = [self.coarse_bend(private).view(-1, 2, 4, 4), self.fine_bend(joined)]
        logits = self.finish(self.bent(self.shared(expanded), bends).to(joined.dtype) + self.own(joined)).float()
        if self.centring is None or places is None:
            return logits
        framed = F.pad(logits[..., 1:-1, 1:-1] - self.background, (1, 1, 1, 1))  # Or the warp would smear the edge.
        return self.centring.placed(framed, places) + self.background

    def explain(self, sets: Tensor, context: Tensor) -> Explained:
        """[S, K, C, H, W] and their contexts, [S, D]."""
        (template, features, places), members = self.read(sets), sets.shape[1]
        expanded = self.expand(self.grid(template.sample()))
        private = Posterior(*self.inference(torch.cat([features, expanded.repeat_interleave(members, 0)], dim=1)))
        private_kl = private.kl().sum()
        if self.place_prior is not None and places is not None:
            measured = Posterior(places, torch.full_like(places, PLACE_LOGVAR))
            bounded = Posterior(places.clamp(-FARTHEST, FARTHEST), measured.logvar)
            private_kl = private_kl + gaussian_kl(bounded, self.place_prior(context.repeat_interleave(members, 0)))
            places = measured.sample()
        logits = self.logits(expanded, private.sample(), places, members)
        return Explained(logits, gaussian_kl(template, self.template_prior(context)), private_kl)

    def forward(self, context: Tensor, draw: bool, examples: Tensor | None = None) -> Tensor:
        """[N, D] → logits. The template is that of the `examples`, [K, C, H, W], or else the context's likeliest."""
        template = self.template_prior(context) if examples is None else self.read(examples[None])[0]
        private, places = context.new_zeros(context.shape[0], self.private_dim), None
        if self.place_prior is not None:
            places = self.place_prior(context).sample() if draw else self.place_prior(context).mean
        members = 1 if examples is None else len(context)
        return self.logits(
            self.expand(self.grid(template.mean)), private.normal_() if draw else private, places, members
        )
