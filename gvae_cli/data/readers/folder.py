"""Image folders: flat or a folder a class, with or without train/ and test/."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path, PurePosixPath

from gvae_cli.core.errors import UserError, aloud, counted, some
from gvae_cli.data.cache import ImageFiles, decode_all
from gvae_cli.data.companions import without_companions
from gvae_cli.data.config import DataConfig, Preprocess
from gvae_cli.data.dataset import Dataset, rows_by_side
from gvae_cli.data.files import LEDGER, walk
from gvae_cli.data.layout import read_layout
from gvae_cli.data.ledger import is_listed, ledger_in
from gvae_cli.data.metadata import is_metadata
from gvae_cli.data.rasters import SUFFIXES, read_image
from gvae_cli.data.stores import ArrayStore
from gvae_cli.data.volumes import require_flat
from gvae_cli.data.words import natural

RUN_FILES = (
    "traversal.png",
    "curves.png",
    "config.toml",
    "metrics.jsonl",
    "heldout.json",
    *(f"{name}.safetensors" for name in ("ckpt", "resume", "examples")),
)
UNREAD_IN_VERSION_1 = (".jfif", ".jpe", ".pnm")


def suffix_of(name: str) -> str:
    start, dot, suffix = name.rpartition("/")[2].rpartition(".")
    return dot + suffix.lower() if start else ""


def in_runs(names: Collection[str]) -> set[str]:
    """What `train` wrote in any run folder among them."""
    folders = {name.removesuffix("ckpt.safetensors") for name in names if name.endswith("ckpt.safetensors")}
    return {folder + each for folder in folders for each in RUN_FILES}


def examples_among(names: Collection[str], source: Path, quiet: bool, own: Collection[str] = ()) -> list[str]:
    """The images, in natural order. Those that gvae drew are no examples, unless there is nothing else."""
    files = {
        name for name in names if not (name.endswith(LEDGER) or (is_metadata(name) and source.is_dir()))
    } - in_runs(names)
    images = {name for name in files if suffix_of(name) in SUFFIXES}
    if not images:
        for name in sorted(files)[:20]:
            require_flat(source / name)
        raise UserError(f"{source} holds no images. These kinds are read: {', '.join(sorted(SUFFIXES))}.")
    kept = images.difference(own) or images
    if len(kept) < len(images) and not quiet:
        aloud(
            f"Passing over {counted(len(images - kept), 'picture')} that gvae wrote, such as {min(images - kept)}. "
            f"To use them, delete the {LEDGER} that lists them."
        )
    if (others := Counter(suffix_of(name) or "with no extension" for name in sorted(files - images))) and not quiet:
        kinds = some(f"{count:,} {kind}" for kind, count in others.most_common())
        aloud(f"Passing over files in {source.resolve().name} that gvae does not read as images: {kinds}.")
    return sorted(kept, key=lambda name: (natural(name), name))


def find_images(root: Path, quiet: bool = False) -> list[str]:
    """The relative names of the images under `root`."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder.")
    names, own = set(walk(root)), set[str]()
    for folder in (PurePosixPath(name).parent for name in names if name.endswith(LEDGER)):
        ledger = ledger_in(root / folder)
        listed = (name for name in ledger if suffix_of(name) in SUFFIXES and is_listed(root / folder, name, ledger))
        own |= {str(folder / name) for name in listed}
    return examples_among(names, root, quiet, own)


def folder_images(root: Path, quiet: bool = False) -> ImageFiles:
    names = find_images(root, quiet)
    return ImageFiles(root, names, lambda name: read_image(root / name), [root / name for name in names])


def from_images(name: str, images: ImageFiles, config: DataConfig, like: Preprocess | None) -> Dataset:
    names = images.names
    if config.split_version == 1 and (unread := [each for each in names if suffix_of(each) in UNREAD_IN_VERSION_1]):
        aloud(f"Passing over {counted(len(unread), 'image')}, such as {unread[0]}, as data.split_version=1 did.")
        names = [each for each in names if suffix_of(each) not in UNREAD_IN_VERSION_1] or names
    images = replace(images, names=without_companions(name, names, config, training=like is None))
    column, sides = read_layout(name, images.names, config)
    columns = {"class": column} if column.classes else {}
    pixels, preprocess = decode_all(images, like or config)
    return Dataset(
        name,
        ArrayStore(pixels),
        preprocess,
        columns,
        tuple(columns),
        images.names,
        rows_by_side(sides),
        from_folders=True,
    )


def read(config: DataConfig, like: Preprocess | None) -> Dataset:
    root = Path(config.source)
    return from_images(root.resolve().name, folder_images(root), config, like)
