"""What examples would look like with some dials set. Every edit, traversal and audit comes through here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gvae_cli.core import ExportedLatents, warp
from gvae_cli.core.dial import is_step
from gvae_cli.data.pixels import Crop, Whole, window
from gvae_cli.data.streams import MOST_VALUES, spans
from gvae_cli.model.editing.blending import blend
from gvae_cli.model.editing.filters import ramp
from gvae_cli.model.editing.paint import Paint
from gvae_cli.model.editing.poses import is_pose, pose_change
from gvae_cli.model.editing.shifting import shift
from gvae_cli.model.editing.strength import SAME, Aim
from gvae_cli.model.trained import Changes, Trained, listed

FEATHER = 0.04
"""The share of a crop's side over which paint fades towards the rest of the image."""


@dataclass(frozen=True)
class Start:
    """N examples to change."""

    z: ExportedLatents
    x: Tensor | None = None
    """The examples themselves, [N, *shape] in 0..1, unless their latents were drawn."""
    shown: Tensor | None = None
    """The same view of them with more pixels, to be edited in their place."""
    kept: Tensor | None = None
    """[F]: the values of vectors that no edit may change."""

    @classmethod
    def of(cls, trained: Trained, x: Tensor) -> "Start":
        return cls(trained.encode(x).mean, x)

    @classmethod
    def showing(cls, trained: Trained, given: Sequence[tuple[Tensor, Whole]], most: int) -> "Start":
        """Of inputs with their originals, which are shown with their own detail, up to a side of `most` pixels."""
        start, preprocess = cls.of(trained, torch.cat([x for x, _ in given])), trained.header.preprocess
        if not trained.header.data.is_image:
            return start
        widest = max(own.x[window(own.x.shape, own.crop)].shape[3] for _, own in given)
        zoom = min(widest / preprocess.shape[2], most / max(preprocess.shape[1:]))
        return start if zoom <= 1 else replace(start, shown=torch.cat([own.seen(preprocess, zoom) for _, own in given]))

    @property
    def originals(self) -> Tensor | None:
        return self.x if self.shown is None else self.shown

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, rows: slice | Tensor) -> "Start":
        x, shown = (None if each is None else each[rows] for each in (self.x, self.shown))
        return Start(self.z[rows], x, shown, self.kept)


@dataclass(frozen=True)
class Edit:
    """What to do to N examples. It is found at the model's size, and can be applied at any."""

    paint: Paint
    pose: Tensor | None
    """[N, 2, 3]: the warp that follows the paint, if a pose dial is set."""

    def __getitem__(self, rows: slice) -> "Edit":
        return Edit(self.paint[rows], None if self.pose is None else self.pose[rows])

    def on(self, x: Tensor, crop: Crop = False) -> Tensor:
        """Whole examples, in 0..1. Only the crop changes."""
        if x.dim() == 2:
            return self.paint.coloured(x)
        seen = window(x.shape, crop)
        painted = x.clone()
        painted[seen] = x[seen].lerp(self.paint.coloured(x[seen]), feathered(x.shape[2:], seen[1:]))
        return self.moved(painted, crop)

    def on_whole(self, own: Whole, invert: bool) -> Tensor:
        """With `invert`, the model sees the negative of an image."""
        if not invert:
            return self.on(own.x, own.crop)
        edited = self.on(negative := 1 - own.x, own.crop)
        return own.x.where(edited == negative, 1 - edited)

    def moved(self, x: Tensor, crop: Crop) -> Tensor:
        """The edit's warps alone. A pose may bring into the crop what lay outside it."""
        seen, x = window(x.shape, crop), x.clone()
        x[seen] = self.paint.moved(x[seen])
        if self.pose is not None:
            (rows, columns), ours = x[seen].shape[2:], self.paint.cover.shape[2:]
            # From half-widths of the model's view, which may be squeezed, to those of the whole image.
            scale = torch.tensor([1, rows / columns * ours[1] / ours[0], x.shape[3] / columns]) * columns / x.shape[3]
            turned = (self.pose - torch.eye(2, 3)).abs().amax((1, 2)) > 1e-5
            x[seen] = warp(x, scale[:2, None] * self.pose / scale).where(turned.view(-1, 1, 1, 1), x)[seen]
        return x


def feathered(size: torch.Size, seen: tuple[slice, slice]) -> Tensor:
    """[h, w] weights over a crop, which fall to 0 at the sides where the image goes on."""

    def along(whole: int, part: slice) -> Tensor:
        places = torch.arange(length := part.stop - part.start) + 0.5
        return ramp(places.minimum(length - places), 0, FEATHER * length) if length < whole else torch.ones(length)

    return along(size[0], seen[0])[:, None] * along(size[1], seen[1])


def wanted_latents(trained: Trained, z: ExportedLatents, changes: Changes) -> ExportedLatents:
    """As `Trained.set`, but a dial that is set by name stays as it is in examples that have the value already."""
    after = trained.set(z, changes)
    steps = [name for name, value in changes.items() if any(map(is_step, listed(value)))]
    for dial in filter(None, (trained.named_dial(name) for name in changes if name not in steps)):
        aim = Aim.between(dial, z, after)
        after[:, dial.slots] = aim.before.where(aim.met(aim.before, SAME)[:, None], aim.after)
    return after


def find_edit(
    trained: Trained, x: Tensor, before: ExportedLatents, after: ExportedLatents, kept: Tensor | None = None
) -> Edit:
    """For examples `x` with the latents `before`."""
    poses = [dial.slots[0] for dial in trained.dials if is_pose(dial)]
    unposed = after.clone()
    unposed[:, poses] = before[:, poses]
    if not (painted := (unposed != before).any(1)).any():
        paint = Paint.opaque(x)
    elif x.dim() == 2:
        paint = shift(trained, x, before, unposed, kept)
    elif trained.blends:  # Those that need no change would only slow the search.
        paint = blend(trained, x[painted], before[painted], unposed[painted])[(painted.cumsum(0) - 1).clamp(min=0)]
    else:
        paint = Paint.opaque(trained.decode_edit(before, unposed))
    pose = None if unposed.equal(after) else pose_change(trained, before, after)
    return Edit(paint.times(painted), pose)


def edits_of(trained: Trained, start: Start, after: ExportedLatents) -> Iterator[Edit]:
    """One for each example. They are found a chunk at a time."""
    assert start.x is not None
    for x, before, wanted in zip(*(each.split(trained.chunk) for each in (start.x, start.z, after)), strict=True):
        found = find_edit(trained, x, before, wanted, start.kept)
        yield from (found[row : row + 1] for row in range(len(x)))


def edited_together(trained: Trained, start: Start, after: ExportedLatents, own: Whole) -> Tensor:
    """Examples of one size, at that size."""
    assert start.x is not None
    edited, size = torch.empty_like(own.x), own.x[0].numel()
    for span in spans(len(own.x), size, min(MOST_VALUES, size * trained.chunk)):
        edit = find_edit(trained, start.x[span], start.z[span], after[span], start.kept)
        edited[span] = edit.on_whole(replace(own, x=own.x[span]), trained.header.preprocess.invert)
    return edited


def edited_whole(trained: Trained, start: Start, after: ExportedLatents, given: Sequence[Whole]) -> list[Tensor]:
    """Each example at its own size, as a batch of one. `given` holds the examples of `start`, in any batches."""
    if len(given) == 1:
        return list(edited_together(trained, start, after, given[0]).split(1))
    pairs = zip(
        edits_of(trained, start, after), (replace(own, x=x) for own in given for x in own.x.split(1)), strict=True
    )
    return [edit.on_whole(single, trained.header.preprocess.invert) for edit, single in pairs]


def counterfactual(trained: Trained, start: Start, changes: Changes, rendered: bool = False) -> Tensor:
    """[N, *shape] in 0..1: the examples themselves, edited. Latents that `changes` does not name are held still.

    If `rendered`, or without examples, it is the decoder's rendering: with no changes, a reconstruction.
    """
    if rendered or start.x is None or start.originals is None:
        return trained.decode_edit(start.z, trained.set(start.z, changes))
    after = wanted_latents(trained, start.z, changes)
    chunks = zip(*(each.split(trained.chunk) for each in (start.originals, start.x, start.z, after)), strict=True)
    return torch.cat([find_edit(trained, x, z, wanted, start.kept).on(images) for images, x, z, wanted in chunks])
