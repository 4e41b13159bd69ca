"""The self-contained HTML report."""

import base64
from io import BytesIO
from pathlib import Path

from jinja2 import Environment, PackageLoader
from PIL import Image

from gvae_cli.core import Results
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.files import atomic
from gvae_cli.model.trained import Trained
from gvae_cli.render import findings, pictures, plots, traversal


def data_url(image: Image.Image) -> str:
    image.save(buffer := BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def write_report(path: Path, trained: Trained, data: Dataset, result: Results) -> None:
    start = traversal.real_starting_points(trained, data)

    def sweeps(slots: list[int]) -> str:
        return data_url(pictures.draw(traversal.traversal(trained, start, slots), trained.header.preprocess))

    audits, verdicts, dials = result.get("audit", {}).get("dials", {}), findings.verdicts(result), []
    for dial in trained.dials:
        if dial.kind != "embedding":
            curves = audits.get(dial.name, {}).get("curves")
            plot = curves and data_url(plots.response_curves(dial.name, curves, bool(dial.classes)))
            dials.append(
                {
                    "name": dial.name,
                    "verdict": verdicts.get(dial.name),
                    "sweeps": sweeps(list(dial.slots)),
                    "curves": plot,
                }
            )
    shown = {slot for dial in trained.dials if dial.kind != "embedding" for slot in dial.slots}
    rest = [slot for slot in range(len(trained.names)) if slot not in shown][: traversal.MOST_SLOTS]
    page = Environment(loader=PackageLoader("gvae_cli.render", "."), autoescape=True).get_template("report.html")
    text = page.render(
        header=trained.header,
        data=data.name,
        dials=dials,
        tables=findings.tables(result),
        heat_map="information" in result and data_url(plots.heat_map(result["information"])),
        rest=rest and sweeps(rest),
    )
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace")
