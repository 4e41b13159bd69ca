"""What the page is told of a model, and of a set of its latents."""

import math
from pathlib import PurePath

import torch
from torch import Tensor

from gvae_cli.api.datasets import own_config
from gvae_cli.core import Dial, Results
from gvae_cli.core.errors import counted, some
from gvae_cli.data.rasters import is_stack
from gvae_cli.explorer.grades import grades, ungraded
from gvae_cli.model.editing.poses import is_pose
from gvae_cli.model.trained import Trained
from gvae_cli.storage.runs import CHECKPOINT
from gvae_cli.text import inert

POSE_WORDS = {
    "rotation": "Degrees anticlockwise, from the upright that the model learned.",
    "scale": "A factor, where 1 is the typical size.",
    "x": "Pixels right of the centre, at the model's size.",
    "y": "Pixels below the centre, at the model's size.",
    "shear": "The top's shift to the right, for each unit of height.",
}


def meaning(dial: Dial) -> str:
    if dial.kind == "embedding":
        return f"Held by {counted(len(dial.slots), 'latent')} together, with no values to set."
    if is_pose(dial) and dial.name in POSE_WORDS:
        return POSE_WORDS[dial.name]
    learned = "learned from the labels" if dial.attribute else "found without labels"
    if dial.classes:
        return f"One of {counted(len(dial.classes), 'class')}, {learned}: {some(dial.classes, 6)}."
    return f"A number, {learned}, in {dial.suffix.strip() or 'their own units'}."


def scale(trained: Trained, dial: Dial) -> Results:
    """A continuous dial's range in its own units, with enough decimals for a hundred steps."""
    low, high = sorted(dial.read(torch.tensor(trained.span(dial.slots[0]), dtype=torch.float64)[:, None]).tolist())
    decimals = max(0, 2 - math.floor(math.log10(high - low or 1)))
    low, high, suffix = round(low, decimals), round(high, decimals), "×" if dial.kind == "factor" else dial.suffix
    words = {"range": "training range" if dial.span else "usual range", "ends": f"{low:z.15g} to {high:z.15g}{suffix}"}
    return {"low": low, "high": high, "decimals": decimals, "suffix": suffix} | words


def described(trained: Trained, dial: Dial) -> Results:
    found: Results = {"name": dial.name, "slots": dial.slots, "classes": dial.classes, "meaning": meaning(dial)}
    return found | {"scale": scale(trained, dial) if dial.kind in ("linear", "factor") else None}


def key_of(trained: Trained, slot: int) -> str:
    """What sets a latent to a raw value. A label may itself be called z3."""
    key = f"z{slot + 1}"
    while trained.slots(key) != (slot,) or trained.named_dial(key):
        key = f"z0{key[1:]}"
    return key


def look(trained: Trained) -> str:
    """How `pictures.to_image` draws an example."""
    data = trained.header.data
    return "chart" if not data.is_image else "stack" if is_stack(data.shape) else "image"


def title(trained: Trained) -> str:
    path, source = trained.path.resolve(), (own_config(trained) or trained.config.data).source
    name = path.parent.name if path.name == CHECKPOINT else path.name
    return inert(f"{name} ({trained.config.backbone.name} on {PurePath(source).name})")


def description(trained: Trained) -> Results:
    (found, why_none), slots = grades(trained), range(len(trained.names))
    lacking = None if why_none else ungraded("The audit has no test for this kind of dial.")
    return {
        "title": title(trained),
        "look": look(trained),
        "cropped": bool(trained.header.preprocess.crop),
        "dials": [described(trained, dial) | {"verdict": found.get(dial.name, lacking)} for dial in trained.dials],
        "unaudited": why_none,
        "keys": [key_of(trained, slot) for slot in slots],
        "spans": [trained.span(slot) for slot in slots],
    }


def positions(trained: Trained, z: Tensor) -> Results:
    """Of one example's latents, [1, D]: those, and each dial's class or value, in the order of the dials."""

    def reading(dial: Dial) -> str | float | None:
        if dial.kind == "embedding":
            return None
        value = dial.read(z[:, dial.slots]).item()
        return dial.classes[int(value)] if dial.classes else value

    return {"latents": z[0].tolist(), "readings": list(map(reading, trained.dials))}
