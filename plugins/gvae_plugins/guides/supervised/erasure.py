"""Ours: inhibition by an invertible change of coordinates, fitted after training.

An adversary can be fooled while the attribute stays readable. A flow that takes the unguided latents to N(0, I)
*whatever the attributes are* leaves nothing to read. The decoder undoes it, so no reconstruction changes.
"""

import torch
from torch import Tensor, nn

from gvae_cli.core import Posterior
from gvae_cli.core.fitting import fit

COUPLINGS, HIDDEN, BATCH = 4, 96, 512
MOST_STEPS = 1500
COLLAPSED = 0.01
"""A latent whose mean varies less than this share of its own noise is unused, but can still hide an attribute."""


class Coupling(nn.Module):
    """Scales and shifts some latents, by amounts that depend on the others and on the attributes."""

    kept: Tensor

    def __init__(self, size: int, conditions: int, number: int) -> None:
        super().__init__()
        self.register_buffer("kept", ((torch.arange(size) >> number // 2) + number) % 2 * 1.0)
        last = nn.Linear(HIDDEN, 2 * size)
        self.network = nn.Sequential(
            nn.Linear(size + conditions, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, HIDDEN), nn.SiLU(), last
        )
        for parameter in last.parameters():
            nn.init.zeros_(parameter)

    def forward(self, u: Tensor, condition: Tensor, used: Tensor) -> tuple[Tensor, Tensor]:
        """The log-scale and the shift, each [N, R], and zero at the latents that it reads."""
        log_scale, shift = self.network(torch.cat([u * self.kept, condition], dim=1)).chunk(2, dim=1)
        moved = used * (1 - self.kept)
        return moved * log_scale.tanh(), moved * shift


class Eraser(nn.Module):
    """The identity until it is fitted. Latents are [N, R] and conditions are [N, C]."""

    centre: Tensor
    spread: Tensor
    used: Tensor

    def __init__(self, size: int, conditions: int) -> None:
        super().__init__()
        self.couplings = nn.ModuleList(Coupling(size, conditions, number) for number in range(COUPLINGS))
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))
        self.register_buffer("used", torch.ones(size))
        self.requires_grad_(False)

    def standardised(self, z: Tensor) -> Tensor:
        return self.used * (z - self.centre) / self.spread

    def forward(self, z: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        """The erased latents, and the log of how much each was stretched."""
        u, stretch = self.standardised(z), -self.spread.log()
        for coupling in self.couplings:
            log_scale, shift = coupling(u, condition, self.used)
            u, stretch = u * log_scale.exp() + shift, stretch + log_scale
        return u, stretch

    def inverse(self, u: Tensor, condition: Tensor) -> Tensor:
        u = self.used * u
        for coupling in reversed(self.couplings):
            log_scale, shift = coupling(u, condition, self.used)
            u = (u - shift) * (-log_scale).exp()
        return self.centre + self.spread * u

    def loss(self, z: Tensor, condition: Tensor, restraint: float) -> Tensor:
        """The flow's negative log-likelihood, plus a price on how far a change of attributes would move a latent."""
        both, stretch = self(torch.cat([z, z]), torch.cat([condition, condition.roll(1, 0)]))
        u, otherwise = both.chunk(2)
        return (u.square() / 2 - stretch[: len(z)] + restraint * (u - otherwise).square()).sum(1).mean()

    def fit(self, posterior: Posterior, condition: Tensor, restraint: float, steps: int) -> None:
        """A tenth of the examples says when to stop, so that a small data set is not memorised."""
        z, steps = posterior.mean, min(steps, MOST_STEPS)
        used = z.var(0) > COLLAPSED * posterior.logvar.exp().mean(0)
        self.used.copy_(used)
        self.centre.copy_(z.mean(0))
        self.spread.copy_(torch.where(used, z.std(0), 1))
        held = len(z) // 10
        if held < 5:
            return

        def loss(_: int) -> Tensor:
            rows = torch.randint(held, len(z), (min(BATCH, len(z)),), device=z.device)
            return self.loss(z[rows], condition[rows], restraint)

        optimiser = torch.optim.Adam(self.requires_grad_(True).parameters(), 4e-3, (0.5, 0.99), fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min(1, 2 * (1 - step / steps)))
        fit(self, schedule, steps, loss, lambda: self.loss(z[:held], condition[:held], restraint))
        self.requires_grad_(False)
