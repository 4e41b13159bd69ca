"""The self-contained HTML report."""

from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader
from torch import Tensor

from gvae_cli.core import Dial, Results
from gvae_cli.data.config import Preprocess
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.files import atomic
from gvae_cli.model.counterfactual import Start, counterfactual
from gvae_cli.model.trained import Trained
from gvae_cli.render import audit_text, charts, findings, pictures, plots, traversal
from gvae_cli.render.display import data_url

KINDS = {"random": "At random", "worst_miss": "The worst misses", "most_changed": "The furthest from the original"}
TILE, MOST_CHANGES = 112, 5


def views(preprocess: Preprocess, real: Tensor, rebuilt: Tensor, edited: Tensor) -> Results:
    if real.dim() > 1:
        return {"images": [data_url(pictures.tile(x, preprocess, TILE)) for x in (real, rebuilt, edited)]}
    curve = preprocess.signal and data_url(charts.portrait(edited, preprocess, real))
    return {"curve": curve, "changes": charts.changed_features(real, edited, preprocess, MOST_CHANGES)}


def cases(trained: Trained, data: Dataset, dial: Dial, examples: list[Results]) -> list[Results]:
    """Each example that the audit picked, with the real image, its reconstruction and its edit."""
    start = Start.of(trained, real := data.examples(np.array([each["row"] for each in examples])))
    edited = counterfactual(trained, start, {dial.name: [each["to"] for each in examples]})
    return [
        {
            key: each[key] if dial.classes else dial.describe(dial.latents(each[key])[0])
            for key in ("from", "to", "read")
        }
        | {"id": each["id"]}
        | views(trained.header.preprocess, *images)
        for each, *images in zip(examples, real, counterfactual(trained, start, {}, rendered=True), edited, strict=True)
    ]


def write_report(path: Path, trained: Trained, data: Dataset, result: Results) -> None:
    start, audit = traversal.real_starting_points(trained, data), result.get("audit", {})
    start = start if trained.header.data.is_image else start[:1]  # Two charts would be too wide to read.
    verdicts = {each.dial: each for each in audit_text.verdicts(audit)}

    def sweeps(slots: list[int]) -> str:
        panels = traversal.traversal(trained, start, slots, rendered=not trained.keeps_originals)
        return data_url(pictures.draw(panels, trained.header.preprocess))

    def section(dial: Dial) -> Results:
        found = audit.get("dials", {}).get(dial.name, {})
        curves, examples = found.get("curves"), found.get("examples", {})
        return {
            "name": dial.name,
            "verdict": verdicts.get(dial.name),
            "tables": audit_text.dial_tables(dial.name, audit) if found else (),
            "cases": {KINDS[kind]: cases(trained, data, dial, each) for kind, each in examples.items()},
            "sweeps": sweeps(list(dial.slots)),
            "folded": len(dial.slots) > 3,
            "curves": curves and data_url(plots.response_curves(curves, dial)),
        }

    dials = [dial for dial in trained.dials if dial.kind != "embedding"]
    shown = {slot for dial in dials for slot in dial.slots}
    rest = [slot for slot in range(len(trained.names)) if slot not in shown][: traversal.MOST_SLOTS]
    page = Environment(loader=PackageLoader("gvae_cli.render", "."), autoescape=True).get_template("report.html")
    text = page.render(
        header=trained.header,
        data=data.name,
        noun=data.preprocess.noun,
        checked=data.checked,
        left_out=len(data.trained_on),
        basis=verdicts and audit_text.basis(audit),
        dials=[section(dial) for dial in dials],
        shared=list(audit_text.shared_tables(audit)),
        unaudited=audit.get("unaudited", {}),
        tables=list(findings.tables(result)),
        heat_map="information" in result and data_url(plots.heat_map(result["information"])),
        rest=rest and sweeps(rest),
    )
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace")
