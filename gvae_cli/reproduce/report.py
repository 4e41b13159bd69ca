"""A study's results as a table, and as Markdown, JSON and a picture."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, stdev

from gvae_cli.core import Settings
from gvae_cli.data.files import atomic
from gvae_cli.render.findings import Table
from gvae_cli.reproduce.experiment import Column, Experiment
from gvae_cli.reproduce.study import Study

PAPER = "Paper"
ORIGINS = {"paper": "as published", "ours": "our additions", "quoted": "quoted, not run"}


def cell(column: Column, runs: list[Settings]) -> str:
    """The mean over seeds, with their standard deviation if there are several."""
    values = [run["figures"][column.figure] for run in runs if column.figure in run["figures"]]
    spread = f" ± {stdev(values):.{column.digits}f}" if len(values) > 1 else ""
    return f"{mean(values):.{column.digits}f}{spread}" if values else ""


def table(experiment: Experiment, results: Settings) -> Table:
    def cells(runs: list[Settings], published: dict[str, float]) -> Iterator[str]:
        for column in experiment.columns:
            yield cell(column, runs)
            if column.published:
                yield f"{published[column.name]:g}" if column.name in published else ""

    rows = []
    for row in results["rows"]:
        name, runs = ", ".join(filter(None, [row["name"], row["case"]])), row["runs"]
        rows.append((name, ORIGINS[row["origin"]], str(len(runs) or ""), *cells(runs, row["published"])))
        if experiment.each_seed and len(runs) > 1:
            rows += [(f"seed {run['seed']}", "", "", *cells([run], {})) for run in runs]
    names = (name for column in experiment.columns for name in [column.name, PAPER][: 1 + column.published])
    return Table(results["title"], ("Model", "Method", "Seeds", *names), rows)


def narrow(wide: Table) -> Table:
    """For a terminal: the paper's figures go in brackets, and a row's method into its name."""

    def joined(row: tuple[str, ...]) -> tuple[str, ...]:
        cells = [row[0] if row[1] in ("", ORIGINS["paper"]) else f"{row[0]} [{row[1]}]"]
        for name, text in zip(wide.header[3:], row[3:], strict=True):
            if name != PAPER:
                cells.append(text)
            elif text:
                cells[-1] = f"{cells[-1]} ({text})".strip()
        return tuple(cells)

    header = ("", *(name for name in wide.header[3:] if name != PAPER))
    return Table(f"{wide.title} (the paper's figures in brackets)", header, [joined(row) for row in wide.rows])


def method(results: Settings) -> list[str]:
    data, runs = results["data"], [run for row in results["rows"] for run in row["runs"]]
    budgets = dict.fromkeys(f"{run['steps']:,} steps of {run['batch_size']}" for run in runs if run["steps"])
    lines = [
        f"Data: {data['name']}, with {data['train']:,} training and {data['test']:,} {data['holdout']} images.",
        f"Recipe: {results['recipe']}. Each run: {'; '.join(budgets) or 'no training'}.",
    ]
    if results["changes"]:
        lines.append(f"Changed from the experiment: {', '.join(map('='.join, results['changes'].items()))}.")
    if results["measure"]:
        settings = ", ".join(f"{key} {json.dumps(value)}" for key, value in results["measure"].items() if key != "name")
        lines.append(f"Measure: {results['measure']['name']}{f' ({settings})' if settings else ''}.")
    if any(len(row["runs"]) > 1 for row in results["rows"]):
        lines.append("A figure after ± is the standard deviation over seeds.")
    return lines


def literal(text: str) -> str:
    """Text that Markdown shows as it is."""
    return re.sub(r"([\\`*_\[\]<>|&~#])", r"\\\1", " ".join(text.split()))


def markdown(experiment: Experiment, results: Settings, picture: Path | None) -> str:
    blocks = [f"# {literal(results['title'])}"]
    if experiment.columns:
        found = table(experiment, results)
        rows = [found.header, ["---"] * len(found.header), *found.rows]
        blocks.append("\n".join(f"| {' | '.join(map(literal, row))} |" for row in rows))
    if picture:
        blocks.append(f"![{literal(results['title'])}](<{picture.name}>)")
    blocks += [literal(experiment.about), "\n".join(f"- {literal(line)}" for line in method(results))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def write(study: Study, results: Settings, out: Path, name: str) -> list[Path]:
    picture = None
    if image := study.drawn():
        with atomic(picture := out / f"{name}.png") as temporary:
            image.save(temporary)
    texts = {
        out / f"{name}.md": markdown(study.experiment, results, picture),
        out / f"{name}.json": json.dumps(results, indent=2),
    }
    for path, text in texts.items():
        with atomic(path) as temporary:
            temporary.write_text(text, encoding="utf-8")
    return [*texts, *([picture] if picture else [])]
