"""What edits look like: how close to their originals, how real, and the cases to look at."""

import numpy as np

from gvae_cli.core import Results
from gvae_cli.evaluation.edits import Edits, Trial, as_values, squared_errors
from gvae_cli.model.counterfactual import Start, counterfactual

REALISM_IMAGES, FEWEST_FOR_REALISM = 1000, 20
TYPICAL, WORST = 6, 3
"""How many examples are picked of each kind."""


def closeness(edits: Edits, edit: Trial) -> Results:
    """PSNR to the original: of the edit, and of setting the image's own value on the edited image."""
    own = {edit.dial.name: as_values(edit.dial, edit.own)}
    back = counterfactual(edits.trained, Start.of(edits.trained, edit.images), own)
    classes = edit.wanted if edit.dial.classes else None
    return edits.psnr("edited", edit.images, classes) | edits.psnr("there_and_back", back, classes)


def realism(edits: Edits, edit: Trial) -> Results:
    """KID from training images that have the same mix of classes, in the attribute classifier's features."""
    labels = edits.data.labels(edits.attributes[edit.dial.name])
    if not edits.classifier.learned or labels is None:
        return {}
    train, found = edits.data.pick("train", len(edits.data.store)), {}
    for name, images, shown in (("edited", edit.images, edit.wanted), ("reconstructed", edits.rebuilt, edit.own)):
        shown, held = (shown, labels[train]) if edit.dial.classes else (0 * shown, np.zeros(len(train)))
        pairs = [
            pair
            for value in np.unique(shown)
            for pair in zip(np.flatnonzero(shown[:REALISM_IMAGES] == value), train[held == value], strict=False)
        ]
        if len(pairs) >= FEWEST_FOR_REALISM:
            ours, theirs = np.array(pairs).T
            found[name] = edits.classifier.kid(edits.data.examples(theirs), images[ours])
    return found


def examples(edits: Edits, edit: Trial) -> Results:
    """Some taken at random, those that miss by most, and those that end furthest from the original."""
    dial, read = edit.dial, edit.read[edit.dial.name]
    miss = np.abs(read - edit.wanted)
    if dial.classes:
        beliefs = edits.classifier.beliefs(edit.images, [dial.name])[dial.name]
        miss = 1 - beliefs[np.arange(len(read)), edit.wanted.astype(int)]
    picked = {
        "random": np.arange(len(read))[:TYPICAL],
        "worst_miss": np.argsort(-miss, kind="stable")[:WORST],
        "most_changed": np.argsort(-squared_errors(edit.images, edits.real))[:WORST],
    }
    columns = {"row": edits.rows.tolist(), "id": edits.data.ids_of(edits.rows)}
    columns |= {key: as_values(dial, each) for key, each in (("from", edit.own), ("to", edit.wanted), ("read", read))}
    return {
        kind: [{key: values[i] for key, values in columns.items()} for i in indices] for kind, indices in picked.items()
    }
