"""What a finished run measures, draws and says of itself."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gvae_cli.core import Results
from gvae_cli.data.config import NAMED
from gvae_cli.data.dataset import Dataset, digest
from gvae_cli.data.files import atomic
from gvae_cli.data.ledger import record
from gvae_cli.evaluation import heldout
from gvae_cli.evaluation.audit import audit
from gvae_cli.evaluation.validation import overfitting
from gvae_cli.model.trained import Trained
from gvae_cli.render import pictures, traversal
from gvae_cli.render.drawings import drawings
from gvae_cli.storage.header import Header
from gvae_cli.storage.runs import HELD_OUT, Run


@dataclass(frozen=True)
class Ending:
    metrics: Results
    """As heldout.json has them."""
    pictures: dict[str, Path]


def course(header: Header, history: list[Results]) -> Results:
    """How the run came to its end."""
    if header.best is None:
        return {"overfitted": overfitting(history)}
    return {"cooled_from": header.cooling and header.cooling.origin, "kept_step": header.best.step}


def what_is_scored(trained: Trained, data: Dataset) -> Results:
    """Hashes, by which `compare` knows whether two runs were scored on the same examples, and saw them alike."""
    rows, preprocess = data.splits[data.held_out], trained.header.preprocess
    is_named = trained.header.data.is_image and (data.from_folders or data.name in NAMED)
    names = data.name, sorted(name.rpartition("/")[2] for name in data.ids_of(rows))

    def hashed(value: object) -> str:
        return digest([np.frombuffer(json.dumps(value).encode(), np.uint8)])[:16]

    def labels(name: str) -> list[str]:
        column = data.columns[name]
        return sorted(map(str, np.array(column.names() if column.classes else column.values, object)[rows]))

    return {
        "model": trained.header.identity,
        "contents": hashed(np.sort(data.hashes[rows]).tolist()),
        "names": hashed(names) if is_named else None,
        "size": hashed([preprocess.shape, preprocess.crop]),
        "view": hashed(preprocess.model_dump(include={"shape", "crop", "low", "high"})),
        "labels": {
            dial.name: hashed(labels(dial.name))
            for dial in trained.dials
            if dial.attribute and dial.name in data.columns
        },
    }


def measured(trained: Trained, data: Dataset) -> Results:
    about = {"checked": data.checked, "scored": what_is_scored(trained, data)}
    return heldout.side_by_side(trained, data) | about | {"audit": audit(trained, data, full=False)}


def end_run(trained: Trained, data: Dataset, run: Run) -> Ending:
    history = run.history()
    metrics = measured(trained, data) | course(trained.header, history)
    first = run.folder / "traversal.png"
    if trained.header.data.set_size > 1 and (panel := drawings(trained, data)):
        drawn, panels = {"Drawings": first}, [panel]
    else:
        drawn, start = {"Traversals": first}, traversal.real_starting_points(trained, data)
        slots = traversal.shown_by_default(trained)
        panels = traversal.traversal(trained, start, slots, rendered=not trained.keeps_originals)
    pictures.save(panels, trained.header.preprocess, first)
    if sum("val_loss" in line for line in history) > 1:
        from gvae_cli.render.curves import curves  # matplotlib is slow to import.

        drawn["Curves"] = run.folder / "curves.png"
        baseline, cooling = heldout.baseline(trained, data, "validation"), trained.header.cooling
        with atomic(drawn["Curves"]) as temporary:
            curves(history, baseline, metrics.get("kept_step"), cooling).save(temporary)
    record(list(drawn.values()), first)
    with atomic(run.folder / HELD_OUT) as temporary:
        temporary.write_text(json.dumps(metrics, indent=2))
    return Ending(metrics, drawn)
