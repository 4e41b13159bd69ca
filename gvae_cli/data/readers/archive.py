"""Zip archives of images, read in place."""

from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

from gvae_cli.core import UserError
from gvae_cli.data.cache import ImageFiles
from gvae_cli.data.files import is_clutter
from gvae_cli.data.rasters import Raster, read_image
from gvae_cli.data.readers.builtin import reading
from gvae_cli.data.readers.folder import examples_among, folder_images

MAX_EXPANSION, ALWAYS_ALLOWED = 200, 2**28
"""An archive may expand this many times, or to this many bytes, whichever is more."""


def open_archive(path: Path) -> ZipFile:
    """The declared sizes bind: zipfile reads no more than an entry declares."""
    with reading(path, "a zip archive"):
        archive = ZipFile(path)
    expanded = sum(entry.file_size for entry in archive.infolist())
    if expanded > max(ALWAYS_ALLOWED, MAX_EXPANSION * path.stat().st_size):
        raise UserError(
            f"{path} would expand to {expanded / 1e9:.1f} GB, past the limit of {MAX_EXPANSION} times its size. "
            "If you trust it, unpack it yourself."
        )
    if any(entry.flag_bits & 1 for entry in archive.infolist()):
        raise UserError(f"{path} is encrypted. Unpack it first.")
    return archive


def archive_images(path: Path, quiet: bool = False) -> ImageFiles:
    archive = open_archive(path)
    files = {name for name in archive.namelist() if not (name.endswith("/") or any(map(is_clutter, name.split("/"))))}
    names = examples_among(files, path, quiet)

    def read(name: str) -> Raster:
        with reading(path, "a zip archive"):
            return read_image(BytesIO(archive.read(name)), f"{name} in {path}")

    return ImageFiles(path, names, read, [path])


def images_in(path: Path) -> ImageFiles:
    """Of a folder or a zip, with no word of the other files."""
    return (folder_images if path.is_dir() else archive_images)(path, quiet=True)
