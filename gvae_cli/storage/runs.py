"""Run folders: naming, finding and writing to them."""

import itertools
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import tomli_w
from filelock import FileLock, Timeout

from gvae_cli.config.schema import RunConfig
from gvae_cli.config.settings import read_settings, section, validated
from gvae_cli.core import Results, UserError
from gvae_cli.data.config import NAMED, DataConfig
from gvae_cli.data.files import atomic
from gvae_cli.storage.header import Header, read_header

log = logging.getLogger(__name__)

RUNS = Path("runs")
CHECKPOINT, RESUME, CONFIG = "ckpt.safetensors", "resume.safetensors", "config.toml"
EXAMPLES, HELD_OUT = "examples.safetensors", "heldout.json"
LOCAL = ("source", "labels", "attrs", "types", "classes", "ignore", "split_column", "test_values")
"""The data's settings that a checkpoint may leave out."""
GIVEN = ("data", "data.npy", "data.parquet", "labels.parquet")


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def checkpoint(self) -> Path:
        return self.folder / CHECKPOINT

    @property
    def resume(self) -> Path:
        return self.folder / RESUME

    @property
    def metrics(self) -> Path:
        return self.folder / "metrics.jsonl"

    @classmethod
    def create(cls, out: Path | None, config: RunConfig) -> "Run":
        """A folder of the run's own: `out`, or a new one under runs/."""
        if out is not None:
            require_vacant(out)
            out.mkdir(parents=True, exist_ok=True)
            return cls(out)
        name = run_name(config)
        for number in itertools.count(1):
            with suppress(FileExistsError):
                (folder := RUNS / (name if number == 1 else f"{name}-{number}")).mkdir(parents=True)
                break
            if not RUNS.is_dir():
                raise UserError(f"{RUNS} is a file, so the run has nowhere to go. Pass --out DIR.")
        return cls(folder)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps a second process from training in the same folder."""
        lock = FileLock(self.folder / ".lock", timeout=0)
        try:
            lock.acquire()
        except Timeout as error:
            raise UserError(f"Another process is training in {self.folder}.") from error
        try:
            for partial in self.folder.glob(".*.partial.*"):
                partial.unlink()
            yield
        finally:
            lock.release()

    def write_config(self, config: RunConfig) -> None:
        with atomic(self.folder / CONFIG) as temporary:
            temporary.write_text(tomli_w.dumps(config.plain()), encoding="utf-8")

    def record(self, line: Results) -> None:
        with self.metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")

    def history(self) -> list[Results]:
        """The lines of metrics.jsonl, without any half-written one."""
        lines = self.metrics.read_text(encoding="utf-8").splitlines(keepends=True) if self.metrics.exists() else []
        return [json.loads(line) for line in lines if line.endswith("\n")]

    def rewind(self, step: int) -> None:
        """Drop the metrics of steps that were lost."""
        kept = [json.dumps(line) + "\n" for line in self.history() if line["step"] <= step]
        with atomic(self.metrics) as temporary:
            temporary.write_text("".join(kept), encoding="utf-8")


def run_name(config: RunConfig) -> str:
    words = [Path(config.data.source).stem, config.backbone.name.rpartition(":")[2], *(config.guide or ["unguided"])]
    return re.sub(r"[^\w.-]+", "-", "-".join(words))


def is_stillborn(out: Path) -> bool:
    """Whether a folder holds only the untrained checkpoint of a run that was killed during its first save."""
    with suppress(UserError):
        visible = [entry.name for entry in out.iterdir() if not entry.name.startswith(".")]
        return visible == [CHECKPOINT] and read_header(out / CHECKPOINT).step == 0
    return False


def require_vacant(out: Path) -> None:
    if (out / RESUME).exists():
        raise UserError(
            f"{out} already holds a run. Continue it with --resume. "
            "For other settings, delete it or choose another --out."
        )
    taken = out.is_dir() and any(not entry.name.startswith(".") for entry in out.iterdir())
    if out.is_file() or (taken and not is_stillborn(out)):
        raise UserError(f"{out} is not an empty folder. Choose another --out.")


def local_data(checkpoint: Path, header: Header) -> DataConfig | None:
    """The data's settings in full. A checkpoint holds no paths, but its run folder does."""
    if not (beside := checkpoint.with_name(CONFIG)).is_file():
        return None
    local, shared = validated(DataConfig, section(read_settings(beside), "data"), "data"), header.config.data
    # An older file lacks the newer keys.
    if any(getattr(local, key) != getattr(shared, key) for key in local.model_fields_set.difference(LOCAL)):
        return None
    if {shared.source, local.source} & NAMED.keys() and local.source != shared.source:
        return None

    def placed(path: str) -> str:
        """What was given from memory lies in the run's folder, and moves with it."""
        moved = checkpoint.resolve().with_name(Path(path).name)
        return str(moved) if moved.name in GIVEN and not Path(path).exists() and moved.exists() else path

    own = {key: getattr(local, key) for key in LOCAL if key in local.model_fields_set}
    return shared.model_copy(update=own | {"source": placed(local.source), "labels": tuple(map(placed, local.labels))})


def ending_of(checkpoint: Path, header: Header) -> Results | None:
    """The metrics that ended its run, if they lie beside it, and are this very model's."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        found = json.loads(checkpoint.with_name(HELD_OUT).read_bytes())
        return found if found["scored"]["model"] == header.identity else None
    return None


def newest_first(name: str) -> Iterator[tuple[Path, Header]]:
    """The readable files called `name` in the runs under runs/."""
    for path in sorted(RUNS.glob(f"*/{name}"), key=lambda path: path.stat().st_mtime_ns, reverse=True):
        try:
            yield path, read_header(path)
        except UserError as error:
            log.info("Passing over a run: %s", error)


def find_checkpoint(given: str | Path) -> Path:
    """A file, a run folder, or the bare name, which falls back on the newest run."""
    path = Path(given).expanduser()
    if path.is_dir():
        if not (path / CHECKPOINT).is_file():
            raise UserError(f"{path} holds no {CHECKPOINT}. Give a run folder or a checkpoint file.")
        return path / CHECKPOINT
    if path.is_file():
        return path
    if str(given) != CHECKPOINT:
        raise UserError(f"{path} does not exist.")
    for path, _ in newest_first(CHECKPOINT):
        log.info("Using the newest run: %s", path)
        return path
    raise UserError(f"There is no {CHECKPOINT} here or under {RUNS}/. Make one with: gvae train")
