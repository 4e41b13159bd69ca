"""Stopping a run between steps, on Ctrl-C or SIGTERM."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gvae_cli.storage.runs import Run


class Interrupted(Exception):
    """A signal stopped the run, after it was saved."""

    def __init__(self, run: Run, step: int, number: int) -> None:
        super().__init__(f"Stopped at step {step:,}. Continue with: gvae train --resume --out {run.folder}")
        self.signal = number


@contextmanager
def caught_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM, so that the loop can stop between steps."""
    caught: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
