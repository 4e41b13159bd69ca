"""Where data and caches live, and how files are written safely."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from gvae_cli.core import UserError


def data_home() -> Path:
    return Path(os.environ.get("GVAE_DATA") or platformdirs.user_data_dir("gvae")).expanduser()


def cache_home() -> Path:
    return Path(os.environ.get("GVAE_CACHE") or platformdirs.user_cache_dir("gvae")).expanduser()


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
