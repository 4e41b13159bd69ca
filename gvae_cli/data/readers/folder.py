"""Image folders: flat or a folder a class, with or without train/ and test/."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gvae_cli.core import UserError
from gvae_cli.data.cache import ImageFiles, decode_all
from gvae_cli.data.config import DataConfig, Preprocess
from gvae_cli.data.dataset import ArrayStore, Column, Dataset, natural
from gvae_cli.data.pixels import SUFFIXES, read_image

SPLITS = {
    "train": "train",
    "training": "train",
    "test": "test",
    "testing": "test",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
}


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def is_image(relative: str) -> bool:
    parts = relative.split("/")
    return "." + parts[-1].rpartition(".")[2].lower() in SUFFIXES and not any(map(is_clutter, parts))


def walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[str]:
    """Follows links to folders, as people link their classes in, but never back up the tree."""
    if (real := folder.resolve()) in above:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir() and not is_clutter(entry.name):
                yield from walk(folder / entry.name, f"{prefix}{entry.name}/", above | {real})
            elif is_image(entry.name):
                yield prefix + entry.name


def find_images(root: Path) -> list[str]:
    """The relative names of the images under `root`, in natural order."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder.")
    names = sorted(walk(root, "", frozenset()), key=lambda name: (natural(name), name))
    if not names:
        raise UserError(f"{root} holds no images. These kinds are read: {', '.join(sorted(SUFFIXES))}.")
    return names


def folder_images(root: Path) -> ImageFiles:
    names = find_images(root)
    return ImageFiles(root, names, lambda name: read_image(root / name), [root / name for name in names])


def from_images(name: str, images: ImageFiles, config: DataConfig, like: Preprocess | None) -> Dataset:
    """An image's class is the path of its folder, below any split's folder."""
    folders = [each.split("/")[:-1] for each in images.names]
    common = len(os.path.commonprefix(folders))  # noqa: RUF071 (these are lists of parts)
    sides = [SPLITS.get(parts[common].lower()) if len(parts) > common else None for parts in folders]
    splits = {}
    if "train" in sides:
        if None in sides:
            stray = images.names[sides.index(None)]
            raise UserError(f"{name} has a train folder, but {stray} is in none of train, val and test. Move it.")
        splits = {side: np.flatnonzero(np.array(sides) == side) for side in set(sides) if side}
        if "test" not in splits:
            splits["test"] = splits.pop("validation")
        common += 1
    elif "test" in sides and sum(len(parts) > common + 1 for parts in folders) > len(folders) / 2:
        raise UserError(
            f"{name} has a test folder, but no train folder beside it. Name the training images' folder train."
        )
    column = Column.of_names(["/".join(parts[common:]) or None for parts in folders])
    columns = {"class": column} if column.classes else {}
    pixels, preprocess = decode_all(images, config.image_size, like, config.crop)
    return Dataset(name, ArrayStore(pixels), preprocess, columns, tuple(columns), images.names, splits)


def read(config: DataConfig, like: Preprocess | None) -> Dataset:
    root = Path(config.source)
    return from_images(root.resolve().name, folder_images(root), config, like)
