"""Wall time and peak memory of a whole process."""

import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    gigabytes: float
    """Resident, without the pages of mapped files, which the system takes back when it needs to. Sampled."""
    said: str


def cost_of(command: list[str], folder: Path, environment: dict[str, str], until: str | None = None) -> Cost:
    """A server is stopped once it has printed `until`."""
    with tempfile.NamedTemporaryFile() as log:
        started, peak, said = time.perf_counter(), 0, Path(log.name).read_text
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None and not (until and until in said()):
            memory = process.memory_info()
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.01)
        seconds = time.perf_counter() - started
        if process.returncode is None:
            process.kill()
            process.wait()
        elif process.returncode:
            raise SystemExit(f"{' '.join(command)} failed:\n{said()}")
        return Cost(seconds, peak / 1e9, said())
