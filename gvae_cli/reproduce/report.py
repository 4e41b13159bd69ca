"""A study's results as a table, and as Markdown, JSON and a picture."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import mean, stdev

from gvae_cli.core import Results
from gvae_cli.core.results import ResultTable
from gvae_cli.data.files import atomic
from gvae_cli.reproduce.experiment import Experiment, ResultColumn
from gvae_cli.reproduce.study import Study

ORIGINS = {"paper": "as published", "ours": "our additions", "quoted": "quoted, not run"}


@dataclass(frozen=True)
class Printed:
    """One line of a table. That of a single seed has no origin."""

    name: str
    origin: str
    runs: list[Results]
    published: dict[str, float]

    def cells(self, column: ResultColumn) -> tuple[str, str]:
        """The mean over seeds, with their standard deviation if there are several; and the paper's figure."""
        values = [run["figures"][column.figure] for run in self.runs if column.figure in run["figures"]]
        spread = f" ± {stdev(values):.{column.digits}f}" if len(values) > 1 else ""
        ours = f"{mean(values):.{column.digits}f}{spread}" if values else ""
        return ours, f"{self.published[column.name]:g}" if column.name in self.published else ""


def lines(experiment: Experiment, results: Results) -> Iterator[Printed]:
    for row in results["rows"]:
        name, runs = ", ".join(filter(None, [row["name"], row["case"]])), row["runs"]
        yield Printed(name, row["origin"], runs, row["published"])
        if experiment.each_seed and len(runs) > 1:
            yield from (Printed(f"seed {run['seed']}", "", [run], {}) for run in runs)


def table(experiment: Experiment, results: Results) -> ResultTable:
    def row(line: Printed) -> tuple[str, ...]:
        about = (ORIGINS[line.origin], str(len(line.runs) or "")) if line.origin else ("", "")
        pairs = (line.cells(column)[: 1 + column.published] for column in experiment.columns)
        return line.name, *about, *chain(*pairs)

    names = (name for column in experiment.columns for name in [column.name, "Paper"][: 1 + column.published])
    return ResultTable(results["title"], ("Model", "Method", "Seeds", *names), [*map(row, lines(experiment, results))])


def narrow(experiment: Experiment, results: Results) -> ResultTable:
    """For a terminal: the paper's figures go in brackets, and a row's method into its name."""

    def row(line: Printed) -> tuple[str, ...]:
        name = line.name if line.origin in ("", "paper") else f"{line.name} [{ORIGINS[line.origin]}]"
        pairs = map(line.cells, experiment.columns)
        return name, *(f"{ours} ({theirs})".strip() if theirs else ours for ours, theirs in pairs)

    quotes = any(each.published for each in experiment.rows)
    title, header = (
        results["title"] + " (the paper's figures in brackets)" * quotes,
        [each.name for each in experiment.columns],
    )
    return ResultTable(title, ("", *header), [*map(row, lines(experiment, results))])


def method(results: Results) -> list[str]:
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


def markdown(experiment: Experiment, results: Results, picture: Path | None) -> str:
    blocks = [f"# {literal(results['title'])}"]
    if experiment.columns:
        found = table(experiment, results)
        rows = [found.header, ["---"] * len(found.header), *found.rows]
        blocks.append("\n".join(f"| {' | '.join(map(literal, row))} |" for row in rows))
    if picture:
        blocks.append(f"![{literal(results['title'])}](<{picture.name}>)")
    blocks += [literal(experiment.about), "\n".join(f"- {literal(line)}" for line in method(results))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def paths_for(study: Study, out: Path, name: str) -> list[Path]:
    return [out / f"{name}{suffix}" for suffix in (".md", ".json", ".png")[: 2 + bool(study.picture)]]


def write(study: Study, results: Results, paths: list[Path]) -> None:
    page, numbers, *pictures = paths
    if image := study.drawn():
        with atomic(pictures[0]) as temporary:
            image.save(temporary)
    texts = {
        page: markdown(study.experiment, results, next(iter(pictures), None)),
        numbers: json.dumps(results, indent=2),
    }
    for path, text in texts.items():
        with atomic(path) as temporary:
            temporary.write_text(text, encoding="utf-8")
