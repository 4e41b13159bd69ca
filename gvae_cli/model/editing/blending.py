"""Edits images by what the decoder changes, pushing each attribute until the result reads as wanted."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from gvae_cli.core import Dial, ExportedLatents
from gvae_cli.model.editing.filters import centres
from gvae_cli.model.editing.paint import Paint
from gvae_cli.model.editing.redrawing import redrawn
from gvae_cli.model.editing.retouching import Retouch, integrated
from gvae_cli.model.editing.strength import Aim, aims_between, strengths
from gvae_cli.model.trained import Trained

PROBES = 16
SHORTEST = 1.0
"""In standard deviations, of a step that is drawn as it is."""
SPREAD, COVERED = 0.48, (0.15, 0.6)
"""A dial retouches if what redrawing would cover is spread so widely, and is such a share of the frame."""


class Extent(NamedTuple):
    """Of what redrawing covers."""

    share: float
    spread: float
    """Its radius of gyration in an image, in half-sides."""


EXTENTS: WeakKeyDictionary[Trained, dict[str, Extent]] = WeakKeyDictionary()


def measured_extent(trained: Trained, dial: Dial) -> Extent:
    """On seeded draws that are set to another class or value."""
    z = trained.drawn(PROBES, seed=0)
    own = dial.read(z[:, dial.slots]).tolist()
    if dial.classes:
        values = [dial.classes[index - 1] for index in own]
    else:
        values = [value + dial.unit * (2 if value < dial.offset else -2) for value in own]
    old, new = trained.decode(z), trained.decode_edit(z, trained.set(z, {dial.name: values}))
    cover, places = redrawn(old, old, new).cover, centres(old.shape[2:])
    weights = cover / cover.sum((2, 3), keepdim=True).clamp(min=1e-9)
    offsets = places - (weights * places).sum((2, 3), keepdim=True)
    return Extent(float(cover.mean()), float((weights * offsets.square()).sum((1, 2, 3)).sqrt().mean()))


def extent(trained: Trained, dial: Dial) -> Extent:
    if dial.name not in (known := EXTENTS.setdefault(trained, {})):
        known[dial.name] = measured_extent(trained, dial)
    return known[dial.name]


def retouches(trained: Trained, dial: Dial) -> bool:
    """A smaller change has one place, and a larger one leaves little of the image to keep."""
    found = extent(trained, dial)
    return found.spread > SPREAD and COVERED[0] < found.share < COVERED[1]


def redrawn_share(trained: Trained, dial: Dial) -> float:
    """About how much of an image an edit of this attribute replaces with the decoder's rendering."""
    if not trained.blends:
        return float(not trained.keeps_originals)
    return 0.0 if retouches(trained, dial) else extent(trained, dial).share


def share_of_step(aim: Aim) -> Tensor:
    """[N]. A short step would drown in the decoder's drift, so it is made as this share of a longer one."""
    length = (aim.after - aim.before).abs().amax(1)
    return (length > 0) * 1.0 if aim.dial.classes else (length / SHORTEST).clamp(max=1)


def blend(trained: Trained, x: Tensor, before: ExportedLatents, after: ExportedLatents) -> Paint:
    """For images `x` with the latents `before`. Latents that are no attribute's are just set, and redrawn."""
    (aims, rest), own = aims_between(trained.settable_dials, before, after), trained.edited(before, before)
    old, pushes, retouched = trained.render(own), dict[int, Tensor](), dict[int, Retouch]()
    shares, opacity = list(map(share_of_step, aims)), (rest != before).any(1) * 1.0
    for index, (aim, share) in enumerate(zip(aims, shares, strict=True)):
        if retouches(trained, aim.dial):
            longer = before.lerp(aim.alone(before), 1 / share.clamp(min=1e-6)[:, None])
            retouched[index] = Retouch.between(x, old, trained.decode_edit(before, longer))
        else:
            pushes[index], opacity = trained.edited(before, aim.alone(before)) - own, opacity.maximum(share)
    origin, opacity = trained.edited(before, rest), opacity.where(opacity > 0, 1)[:, None]

    def paint(strength: Tensor) -> Paint:
        z = sum((strength[:, index, None] / opacity * push for index, push in pushes.items()), origin)
        drawn = (
            Paint(torch.zeros_like(x), torch.zeros_like(x[:, :1]))
            if z.equal(own)
            else redrawn(x, old, trained.render(z)).times(opacity)
        )
        if not retouched:
            return drawn
        weighted = [((strength[:, at] * shares[at]).view(-1, 1, 1, 1), each) for at, each in retouched.items()]
        velocity = torch.stack([weight * each.velocity for weight, each in weighted]).sum(0)
        return Paint(
            sum((weight * each.tint for weight, each in weighted), drawn.colour), drawn.cover, integrated(velocity)
        )

    if not aims:
        return paint(torch.zeros(len(x), 0))
    return paint(strengths(aims, lambda each: trained.encode(paint(each).on(x)).mean, trained.config.edit.strongest))
