"""Progress bars, wherever somebody is there to see them."""

import sys

from tqdm import tqdm


def is_watched() -> bool:
    """On a terminal, or in a notebook."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules


def progress_bar(total: float | None, unit: str, **options: object) -> tqdm:
    return tqdm(**{"total": total, "unit": unit, "leave": False, "disable": not is_watched()} | options)
