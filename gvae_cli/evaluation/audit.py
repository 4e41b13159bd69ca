"""The audit: what each dial reads and does on held-out images, and its verdict."""

import logging
from collections.abc import Collection

import numpy as np

from gvae_cli.core import POSES, Dial, Results
from gvae_cli.data.dataset import Dataset
from gvae_cli.evaluation import heldout, verdicts
from gvae_cli.evaluation.bootstrap import Bootstrap
from gvae_cli.evaluation.classifier import AttributeClassifier
from gvae_cli.evaluation.edit_quality import closeness, examples, realism
from gvae_cli.evaluation.edits import Edits
from gvae_cli.model.counterfactual import Start, counterfactual
from gvae_cli.model.editing.blending import redrawn_share
from gvae_cli.model.trained import Trained

log = logging.getLogger(__name__)

CURVE = np.round(np.arange(-30, 31) / 10, 1)


def response_curves(trained: Trained, classifier: AttributeClassifier, dial: Dial, count: int) -> Results:
    """Figure 6: the classifier's mean belief in a slot's class as it runs from −3 to 3, with all else random.

    A continuous dial runs over its range in the data.
    """
    values = np.linspace(*dial.span, len(CURVE)) if dial.kind == "linear" and dial.span else CURVE
    start, curves = Start(trained.drawn(count, seed=0)), {"z": values.tolist()}
    for column, (slot, name) in enumerate(zip(dial.slots, dial.slot_names, strict=True), -len(dial.slots)):
        curves[f"z{slot + 1} {name}"] = curve = []
        for value in values:
            images = counterfactual(trained, start, {slot + 1: value})
            curve.append(float(classifier.beliefs(images, [dial.name])[dial.name][:, column].mean()))
    return curves


def readings(trained: Trained, data: Dataset) -> Results:
    """What each attribute's own latents say of the held-out images."""
    found = {}
    for dial, rows, slots, labels in heldout.dial_readings(trained, data, data.held_out):
        found[dial.name] = Bootstrap(data, rows).agreement(dial.read(slots).numpy(), labels, not dial.classes)
        if absent := [name for index, name in enumerate(dial.classes) if index not in labels]:
            found[dial.name]["absent"] = absent
    return found


def unaudited(trained: Trained, audited: Collection[str]) -> dict[str, str]:
    """Why each other attribute has no verdict."""
    return {
        dial.name: "it has many classes, or makes sets, so they share a block of latents with no values to set"
        if dial.kind == "embedding"
        else "no scored image has such a label; for a table of them, pass --labels"
        for dial in trained.dials
        if dial.attribute and dial.name not in audited
    }


def attribute_dial(edits: Edits, dial: Dial, full: bool) -> Results:
    edit = edits.edit(dial)
    found = edits.success(edit) | {"side_effects": edits.side_effects(dial, edit.read)}
    found["redrawn"] = redrawn_share(edits.trained, dial)
    if not full:
        return found
    draws = min(192, 2**19 // edits.trained.header.data.values) // len(dial.slots)
    curves = response_curves(edits.trained, edits.classifier, dial, max(24, draws))
    more = {"psnr": closeness(edits, edit), "kid": realism(edits, edit), "examples": examples(edits, edit)}
    return found | more | {"curves": curves}


def audit(trained: Trained, data: Dataset, full: bool) -> Results:
    """Of each dial that the data can test. Unless it is `full`, only what the verdicts rest on is measured."""
    if not (trained.settable_dials and len(data.splits[data.held_out])):
        return {"dials": {}, "unaudited": unaudited(trained, ())}
    edits, own, dials = Edits(trained, data, full), readings(trained, data), dict[str, Results]()
    for dial in trained.settable_dials:
        if full:
            log.info("Auditing %s", dial.name)
        found: Results = {"latents": [slot + 1 for slot in dial.slots]}
        if dial.name in own and dial.name in edits.labels:
            dials[dial.name] = found | {"own_slots": own[dial.name]}
            if full or not verdicts.unreadable(own[dial.name]):
                dials[dial.name] |= attribute_dial(edits, dial, full)
        elif not dial.attribute and dial.name in POSES:
            dials[dial.name] = found | edits.pose(dial, side_effects=full)
    result: Results = {"images": len(edits.rows), "stalled": trained.header.cooling is not None, "dials": dials}
    result |= {"noun": data.preprocess.noun, "latent_dim": len(trained.names)}
    result |= {"checked": data.checked, "unaudited": unaudited(trained, dials)}
    if data.groups is not None:
        result["subjects"] = edits.bootstrap.units
    if any("side_effects" in each for each in dials.values()):
        from gvae_cli.evaluation.correlations import label_structure  # SciPy's statistics are slow to import.

        result |= {"judge": edits.classifier_scores(), "reconstruction": edits.reconstruction()}
        for name, scores in result["judge"].items():
            scores["trusted"] = verdicts.readable(name, result["judge"])
        result["labels"] = label_structure(data, list(edits.attributes), list(own))
    for name, each in dials.items():
        each["verdict"] = verdicts.verdict(name, result)
    return result
