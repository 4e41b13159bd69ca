"""How measurements are put into words, wherever they are shown."""

from collections.abc import Sequence
from dataclasses import dataclass

from gvae_cli.core.spec import Results


@dataclass(frozen=True)
class ResultTable:
    title: str
    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


def with_interval(found: Results, key: str, form: str) -> str:
    """As in `94% [92%, 96%]`, or the value alone if it has no interval."""
    ends = [format(end, form) for end in found.get(f"{key}_interval", ())]
    return format(found[key], form) + (f" [{', '.join(ends)}]" if ends else "")
