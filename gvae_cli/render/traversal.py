"""Sweeps of latents, as panels."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from gvae_cli.core import Dial
from gvae_cli.data.dataset import Dataset
from gvae_cli.model.counterfactual import Start, counterfactual
from gvae_cli.model.trained import Trained
from gvae_cli.render.pictures import Panel

MOST_SLOTS, CANDIDATES = 12, 24
PARTS = ("all", "guided", "rest")


def shown_by_default(trained: Trained) -> list[int]:
    """The guided slots with a meaning of their own or, failing that, the first few."""
    named = [slot for dial in trained.settable_dials for slot in dial.slots]
    return named or list(range(min(len(trained.names), MOST_SLOTS)))


def with_each_class(trained: Trained, z: Tensor) -> Tensor:
    """The rows take a dial's classes in turn, where it has more than two, however rare some are."""
    dials = [dial for dial in trained.dials if len(dial.classes) > 2 and dial.kind == "choice"]
    return trained.set(
        z, {dial.name: [dial.classes[row % len(dial.classes)] for row in range(len(z))] for dial in dials}
    )


def starting_points(trained: Trained, count: int, seed: int) -> Start:
    """Latents of clear images, since a checkpoint holds no real one to start from.

    Some draws decode to next to nothing. So each row draws several latents of one class, keeps those that the
    encoder recognises again, and takes the one with the most contrast.
    """
    z = trained.drawn(count * CANDIDATES, seed, spread=0.8).unflatten(0, (CANDIDATES, count)).transpose(0, 1)
    guided = [slot for dial in trained.dials if dial.kind != "embedding" for slot in dial.slots]
    z[:, :, guided] = with_each_class(trained, z[:, 0])[:, None, guided]
    images = trained.decode(z.flatten(0, 1))
    again = trained.encode(images).mean.unflatten(0, z.shape[:2])
    recognised = (again - z).square().sum(2).argsort(1)[:, : CANDIDATES // 4]
    contrast = images.flatten(1).std(1).view(z.shape[:2]).gather(1, recognised)
    return Start(z[torch.arange(count), recognised.gather(1, contrast.argmax(1, keepdim=True))[:, 0]])


def real_starting_points(trained: Trained, data: Dataset) -> Start:
    return Start.of(trained, data.examples(data.pick(data.held_out if len(data.splits[data.held_out]) else "train", 4)))


def sweep(
    trained: Trained, start: Start, slot: int, steps: int, span: float | None = None, rendered: bool = False
) -> Panel:
    """A row for each starting point, in which one latent runs over its range in the data, or from −span to +span."""
    values = torch.linspace(*(trained.span(slot) if span is None else (-span, span)), steps)
    repeated = start[torch.arange(len(start)).repeat_interleave(steps)]
    dial = trained.dial_at(slot)
    captions = [dial.describe(value) if dial else f"{value:+z.1f}" for value in values.tolist()]
    images = counterfactual(trained, repeated, {slot + 1: values.repeat(len(start))}, rendered).unflatten(
        0, (-1, steps)
    )
    return Panel(f"z{slot + 1} {trained.names[slot]}".strip(), images, captions, originals=start.originals)


def traversal(
    trained: Trained,
    start: Start,
    slots: Sequence[int],
    steps: int = 9,
    span: float | None = None,
    rendered: bool = False,
) -> list[Panel]:
    """For vectors, all the slots of a dial with classes make one panel, of those classes."""
    whole = [dial for dial in trained.settable_dials if dial.classes and set(dial.slots) <= set(slots)]
    by_class = {} if trained.header.data.is_image or span else {slot: dial for dial in whole for slot in dial.slots}
    return [
        replace(each_class(trained, start, by_class[slot], rendered), originals=start.originals)
        if slot in by_class
        else sweep(trained, start, slot, steps, span, rendered)
        for slot in slots
        if slot not in by_class or slot == by_class[slot].slots[0]
    ]


def each_class(trained: Trained, start: Start, dial: Dial, rendered: bool = False) -> Panel:
    """A row for each starting point, with a column for each of a dial's classes."""
    columns = [counterfactual(trained, start, {dial.name: name}, rendered) for name in dial.classes]
    return Panel(dial.name, torch.stack(columns, dim=1), dial.classes)


def ways_between(
    decode: Callable[[Tensor], Tensor], z: Tensor, ends: Tensor, guided: int, parts: Sequence[str], steps: int
) -> list[Panel]:
    """Figure 7: from the first of two images, with latents `z`, towards the second, moving a part of the latents."""
    shares, first = torch.linspace(0, 1, steps), torch.arange(z.shape[1]) < guided
    moved = dict(zip(PARTS, (torch.ones_like(first), first, ~first), strict=True))
    captions = ["A", *(f"{share:.0%}" for share in shares.tolist()), "B"]
    rows = {part: decode(z[0].lerp(z[1], shares[:, None] * moved[part])) for part in parts}
    return [Panel(f"{part} latents", [torch.cat([ends[:1], row, ends[1:]])], captions) for part, row in rows.items()]


def interpolation(trained: Trained, ends: Tensor, parts: Sequence[str], steps: int) -> list[Panel]:
    return ways_between(trained.decode, trained.encode(ends).mean, ends, trained.guided, parts, steps)
