"""The one rule for outputs: gvae replaces only what it wrote itself, unless it is forced, and never an input."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gvae_cli.core import UserError
from gvae_cli.data.ledger import record, written_by_gvae
from gvae_cli.data.rasters import SUFFIXES
from gvae_cli.data.readers.folder import find_images


@dataclass(frozen=True)
class Outputs:
    """What one command may write."""

    inputs: Sequence[Path | str | None] = ()
    """Files, and folders whose images are inputs."""
    force: bool = False

    def check(self, paths: Iterable[Path]) -> None:
        if not (taken := [path for path in paths if path.exists()]):
            return
        given = [path for each in self.inputs if each and (path := Path(each).expanduser()).exists()]
        files = {identity(each) for each in given}
        ours, pictures = written_by_gvae(taken), [path for path in taken if path.suffix.lower() in SUFFIXES]
        for folder in (each for each in given if each.is_dir()):
            if any(path not in ours or path.resolve().is_relative_to(folder.resolve()) for path in pictures):
                with suppress(UserError):  # It holds no images.
                    files |= {identity(folder / name) for name in find_images(folder, quiet=True)}
        for path in taken:
            if path.is_dir():
                raise UserError(f"{path} is a folder. Choose another name.")
            if identity(path) in files:
                raise UserError(f"{path} is one of the inputs, and is never overwritten. Choose another name.")
            if path not in ours and not self.force:
                raise UserError(
                    f"{path} exists already, and is not overwritten: gvae did not write it, or it has changed since. "
                    "Choose another name, or add --force."
                )

    @contextmanager
    def writing(self, out: Path, paths: Sequence[Path] | None = None) -> Iterator[None]:
        """Around the work that writes the file `out`, or `paths` in the folder `out`."""
        paths = [out] if paths is None else paths
        self.check(paths)
        before = {path: identity(path) for path in paths}
        try:
            yield
        finally:
            if written := [path for path in paths if identity(path) != before[path]]:
                record(written, out)


def identity(path: Path) -> tuple[int, int] | None:
    """The same for every name and link of a file. Each output is renamed into place, and so has a new one."""
    return ((status := path.stat()).st_dev, status.st_ino) if path.exists() else None
