"""The hidden list, beside each output, of what gvae wrote there. A file that was changed since is the user's."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from gvae_cli.data.files import LEDGER, checksum


def ledger_in(folder: Path) -> dict[str, str]:
    """Relative name → checksum. Lines are only ever added, so that commands may run side by side."""
    found: dict[str, str] = {}
    with suppress(OSError):
        for line in (folder / LEDGER).read_bytes().splitlines():
            with suppress(ValueError, TypeError):
                found.update([json.loads(line)])
    return found


def is_listed(folder: Path, name: str, ledger: dict[str, str]) -> bool:
    return name in ledger and (folder / name).is_file() and ledger[name] == checksum(folder / name).decode()


def written_by_gvae(paths: Iterable[Path]) -> set[Path]:
    ledger = cache(ledger_in)

    def is_ours(path: Path) -> bool:
        return any(is_listed(each, path.relative_to(each).as_posix(), ledger(each)) for each in path.parents)

    return {path for path in paths if path.exists() and is_ours(path.parent.resolve() / path.name)}


def record(paths: Sequence[Path], out: Path) -> None:
    """The ledger stands beside `out`, if it can, so that a folder of images holds nothing else."""
    out = out.resolve() if out.is_dir() else out.parent.resolve() / out.name
    placed = [path.parent.resolve() / path.name for path in paths if path.is_file()]
    for folder in (out.parent, out):
        names = (path.relative_to(folder).as_posix() for path in placed if path.is_relative_to(folder))
        with suppress(OSError), (folder / LEDGER).open("a", encoding="ascii") as file:
            file.write("".join(json.dumps([name, checksum(folder / name).decode()]) + "\n" for name in names))
            return
