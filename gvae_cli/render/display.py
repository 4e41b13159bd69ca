"""Results that can be read as they are: in a terminal, at Python's prompt and in a notebook."""

import base64
from collections.abc import Iterable
from html import escape
from io import BytesIO
from itertools import zip_longest

from PIL import Image

from gvae_cli.core import Results
from gvae_cli.core.results import ResultTable
from gvae_cli.text import inert

Passage = ResultTable | str
CELL = 'style="text-align: left; white-space: pre-wrap"'


def png(image: Image.Image, quick: bool = False) -> bytes:
    image.save(buffer := BytesIO(), "PNG", compress_level=1 if quick else 6)
    return buffer.getvalue()


def data_url(image: Image.Image, quick: bool = False) -> str:
    return "data:image/png;base64," + base64.b64encode(png(image, quick)).decode()


def as_text(passage: Passage) -> str:
    if isinstance(passage, str):
        return inert(passage)
    rows = [*[passage.header] * any(passage.header), *passage.rows]
    lines = [line for row in rows for line in zip_longest(*(inert(cell).split("\n") for cell in row), fillvalue="")]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        [inert(passage.title), *("  ".join(["", *map(str.ljust, line, widths)]).rstrip() for line in lines)]
    )


def as_html(passage: Passage) -> str:
    """The classes keep MathJax from taking users' dollar signs for formulas."""

    def row(cells: Iterable[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag} {CELL}>{escape(inert(cell))}</{tag}>" for cell in cells) + "</tr>"

    if isinstance(passage, str):
        inner = f"<p>{escape(inert(passage))}</p>"
    else:
        rows = row(passage.header, "th") * any(passage.header) + "".join(row(each, "td") for each in passage.rows)
        inner = f'<p><b>{escape(inert(passage.title))}</b></p><table style="margin-left: 0">{rows}</table>'
    return f'<div class="tex2jax_ignore mathjax_ignore">{inner}</div>'


class Findings(Results):
    """A dict of what `--json` prints, which shows itself as the command's tables."""

    def __init__(self, results: Results, passages: Iterable[Passage], picture: Image.Image | None = None) -> None:
        super().__init__(results)
        self.passages, self.picture = list(passages), picture

    def __repr__(self) -> str:
        return "\n".join(map(as_text, self.passages))

    def _repr_html_(self) -> str:
        picture = f'<img src="{data_url(self.picture)}" alt="Curves">' if self.picture else ""
        return "".join(map(as_html, self.passages)) + picture
