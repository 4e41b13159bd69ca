"""Sweeps of latents, as panels."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gvae_cli.engine.trained import Trained
from gvae_cli.render.pictures import Panel

MOST_SLOTS = 12


def shown_by_default(trained: Trained) -> list[int]:
    """The slots with a meaning of their own or, failing that, the first few."""
    named = [slot for dial in trained.dials if dial.kind != "embedding" for slot in dial.slots]
    return named or list(range(min(len(trained.names), MOST_SLOTS)))


def starting_points(trained: Trained, count: int, seed: int) -> Tensor:
    """Draws from near the middle of the prior, since a checkpoint holds no image to start from."""
    return trained.prior(count, seed, spread=0.8)


def sweep(trained: Trained, start: Tensor, slot: int, steps: int, span: float) -> Panel:
    """A row for each starting point, [N, D], in which one latent runs from −span to +span."""
    values = torch.linspace(-span, span, steps)
    z = start[:, None].repeat(1, steps, 1)
    z[:, :, slot] = values
    dial = trained.dial_at(slot)
    captions = [dial.describe(value) if dial else f"{value:+z.1f}" for value in values.tolist()]
    images = trained.decode(z.flatten(0, 1)).unflatten(0, z.shape[:2])
    return Panel(f"z{slot + 1} {trained.names[slot]}".strip(), images, captions)


def traversal(trained: Trained, start: Tensor, slots: Sequence[int], steps: int, span: float) -> list[Panel]:
    return [sweep(trained, start, slot, steps, span) for slot in slots]


def interpolation(trained: Trained, ends: Tensor, parts: Sequence[str], steps: int) -> list[Panel]:
    """Figure 7: from the first of two images, [2, *shape], towards the second, moving only a part of the latents."""
    a, b = trained.encode(ends).mean
    shares, guided = torch.linspace(0, 1, steps), torch.arange(len(a)) < trained.guided
    moved = {"all": torch.ones_like(guided), "guided": guided, "rest": ~guided}
    captions = ["A", *(f"{share:.0%}" for share in shares.tolist()), "B"]
    rows = {part: trained.decode(a.lerp(b, shares[:, None] * moved[part])) for part in parts}
    return [Panel(f"{part} latents", [torch.cat([ends[:1], row, ends[1:]])], captions) for part, row in rows.items()]
