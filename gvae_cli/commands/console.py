"""Terminal output. Results go to standard output, and notes and progress to standard error."""

import json
import logging
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table

from gvae_cli.text import inert

if TYPE_CHECKING:
    from gvae_cli.render.display import Findings, Passage

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


def say(text: str) -> None:
    out.print(inert(text), soft_wrap=True)


def note(text: str, style: str | None = None) -> None:
    err.print(inert(text), style=style, soft_wrap=True)


def say_json(result: object) -> None:
    print(json.dumps(result, indent=2))


def say_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, show_header=any(header), padding=(0, 0, 0, 2))
    for name in header:
        table.add_column(inert(name), overflow="fold")
    for row in rows:
        table.add_row(*map(inert, row))
    out.print(inert(title), style="bold", soft_wrap=True)
    out.print(table)


def say_passages(passages: Iterable["Passage"]) -> None:
    for each in passages:
        if isinstance(each, str):
            say(each)
        else:
            say_table(each.title, each.header, each.rows)


def say_findings(found: "Findings", as_json: bool) -> None:
    if as_json:
        say_json(found)
    else:
        say_passages(found.passages)


class Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())
