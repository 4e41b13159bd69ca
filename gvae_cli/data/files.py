"""Where data and caches live, and how files are written safely."""

import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from gvae_cli.core import UserError

LEDGER = ".gvae-outputs"


def data_home() -> Path:
    return Path(os.environ.get("GVAE_DATA") or platformdirs.user_data_dir("gvae")).expanduser()


def cache_home() -> Path:
    return Path(os.environ.get("GVAE_CACHE") or platformdirs.user_cache_dir("gvae")).expanduser()


def check_suffix(out: Path, *suffixes: str) -> None:
    if out.suffix.lower() not in suffixes:
        raise UserError(f"Cannot write {out}: the name must end in {' or '.join(suffixes)}.")


def is_clutter(name: str) -> bool:
    return (name.startswith(".") and name != LEDGER) or name in ("__MACOSX", "Thumbs.db", "desktop.ini", "@eaDir")


def walk(folder: Path, prefix: str = "", above: frozenset[Path] = frozenset()) -> Iterator[str]:
    """Relative file names. It follows links to folders, as people link their classes in, but never back up the tree."""
    if (real := folder.resolve()) in above:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if is_clutter(entry.name):
                continue
            if entry.is_dir():
                yield from walk(folder / entry.name, f"{prefix}{entry.name}/", above | {real})
            else:
                yield prefix + entry.name


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path that becomes `path` once it is whole, so that a crash never leaves half a file."""
    temporary = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error


def checksum(path: Path) -> bytes:
    total = 0
    with path.open("rb") as file:
        while block := file.read(2**22):
            total = zlib.crc32(block, total)
    return b"%d %d" % (path.stat().st_size, total)


def seal_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.crc")


def is_sound(path: Path) -> bool:
    """Whether a cached file is there, and is as it was written."""
    return path.is_file() and seal_of(path).is_file() and seal_of(path).read_bytes() == checksum(path)


@contextmanager
def sealed(path: Path) -> Iterator[Path]:
    """As `atomic`, for a cached file, which gets a checksum."""
    with atomic(path) as temporary:
        yield temporary
        seal_of(path).write_bytes(checksum(temporary))


def cached(path: Path, make: Callable[[], bytes]) -> bytes:
    """The file's contents, made afresh if it is missing or damaged."""
    if not is_sound(path):
        made = make()
        with sealed(path) as temporary:
            temporary.write_bytes(made)
    return path.read_bytes()
