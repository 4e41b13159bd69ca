"""Edits images by what the decoder changes, pushing each attribute until the result reads as wanted."""

from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from gvae_cli.core import Dial, ExportedLatents
from gvae_cli.model.editing.paint import Paint
from gvae_cli.model.editing.redrawing import redrawn
from gvae_cli.model.editing.retouching import Retouch, integrated
from gvae_cli.model.editing.strength import Aim, strengths
from gvae_cli.model.trained import Trained

PROBES = 16
RETOUCHED = (0.27, 0.6)
"""A dial retouches if redrawing would cover such a share of the frame. Beyond it, little of the image is to be kept."""
COVERAGE: WeakKeyDictionary[Trained, dict[str, float]] = WeakKeyDictionary()


def measured_coverage(trained: Trained, dial: Dial) -> float:
    """The share of the frame that redrawing covers, on seeded draws that are set to another class or value."""
    z = trained.drawn(PROBES, seed=0)
    own = dial.read(z[:, dial.slots]).tolist()
    if dial.classes:
        values = [dial.classes[index - 1] for index in own]
    else:
        values = [value + dial.unit * (2 if value < dial.offset else -2) for value in own]
    old, new = trained.decode(z), trained.decode_edit(z, trained.set(z, {dial.name: values}))
    return float(redrawn(old, old, new).cover.mean())


def coverage(trained: Trained, dial: Dial) -> float:
    if dial.name not in (known := COVERAGE.setdefault(trained, {})):
        known[dial.name] = measured_coverage(trained, dial)
    return known[dial.name]


def retouches(trained: Trained, dial: Dial) -> bool:
    return trained.blends and RETOUCHED[0] < coverage(trained, dial) < RETOUCHED[1]


def redrawn_share(trained: Trained, dial: Dial) -> float:
    """About how much of an image an edit of this attribute replaces with the decoder's rendering."""
    return 1.0 if not trained.blends else 0.0 if retouches(trained, dial) else coverage(trained, dial)


def blend(trained: Trained, x: Tensor, before: ExportedLatents, after: ExportedLatents) -> Paint:
    """For images `x` with the latents `before`. Latents that are no attribute's are just set, and redrawn."""
    every = (Aim.between(dial, before, after) for dial in trained.settable_dials if dial.attribute)
    aims = [aim for aim in every if not aim.before.equal(aim.after)]
    own, rest = trained.edited(before, before), after.clone()
    old, pushes, retouched = trained.render(own), dict[int, Tensor](), dict[int, Retouch]()
    for index, aim in enumerate(aims):
        rest[:, aim.dial.slots], alone = aim.before, before.clone()
        alone[:, aim.dial.slots] = aim.after
        if retouches(trained, aim.dial):
            retouched[index] = Retouch.between(x, old, trained.decode_edit(before, alone))
        else:
            pushes[index] = trained.edited(before, alone) - own
    origin = trained.edited(before, rest)

    def paint(strength: Tensor) -> Paint:
        z = sum((strength[:, index, None] * push for index, push in pushes.items()), origin)
        drawn = (
            Paint(torch.zeros_like(x), torch.zeros_like(x[:, :1]))
            if z.equal(own)
            else redrawn(x, old, trained.render(z))
        )
        if not retouched:
            return drawn
        weighted = [(strength[:, index].view(-1, 1, 1, 1), each) for index, each in retouched.items()]
        velocity = torch.stack([weight * each.velocity for weight, each in weighted]).sum(0)
        return Paint(
            sum((weight * each.tint for weight, each in weighted), drawn.colour), drawn.cover, integrated(velocity)
        )

    if not aims:
        return paint(torch.zeros(len(x), 0))
    return paint(strengths(aims, lambda each: trained.encode(paint(each).on(x)).mean, trained.config.edit.strongest))
