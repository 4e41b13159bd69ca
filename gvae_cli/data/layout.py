"""What the folders and names of image files say: their splits, their classes, and which are not examples at all."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

from gvae_cli.core.errors import UserError, aloud, counted, some
from gvae_cli.data.column import Column
from gvae_cli.data.config import DataConfig
from gvae_cli.data.words import SIDES, folded, side_named, words_in

CONTAINERS = {"images", "imgs", "img", "jpegimages"}
"""Folders that say nothing of their images."""
UNLABELLED = {"pred", "predict", "prediction", "predictions", "unlabeled", "unlabelled"}
MASKS = {"mask", "masks", "seg", "segmentation", "segmentations", "gt", "groundtruth", "label", "labels"}
MASKS |= {"annotation", "annotations", "thumb", "thumbs", "thumbnail", "thumbnails"}
SEPARATORS = re.compile(r"[-_. ]+")
UNUSED = "unused"


def companions(names: Sequence[str]) -> dict[str, list[str]]:
    """Pattern → the files that are named after another image, as masks and augmented copies are."""
    places = [
        (*name.casefold().split("/")[:-1], name.casefold().rpartition("/")[2].rpartition(".")[0]) for name in names
    ]
    tokens = [tuple(SEPARATORS.split(place[-1])) for place in places]
    stems = {(place[:-1], own) for place, own in zip(places, tokens, strict=True)}
    stems |= {(folders, tuple(word for word in own if word not in {"image", *CONTAINERS})) for folders, own in stems}
    contained = {tuple("*" if part in CONTAINERS else part for part in folders) for folders, _ in stems}
    found = defaultdict(list)
    for name, (*folders, _), own in zip(names, places, tokens, strict=True):
        here = tuple(folders)
        if (marks := MASKS.intersection(here)) and tuple("*" if part in marks else part for part in here) in contained:
            found[f"{min(marks)}/*"].append(name)
        elif own[0] in MASKS and (here, own[1:]) in stems:
            found[f"{own[0]}_*"].append(name)
        elif masks := [at for at, word in enumerate(own) if at and word in MASKS and (here, own[:at]) in stems]:
            found[f"*_{own[masks[0]]}"].append(name)
        elif (
            (word := own[-1].rstrip("0123456789")).isalpha()
            and word not in {"copy", "image", *CONTAINERS}
            and (here, own[:-1]) in stems
        ):
            found[f"*_{word}"].append(name)
    return {
        pattern: each
        for pattern, each in found.items()
        if pattern.strip("*_/") in MASKS or len(each) >= max(3, len(names) / 10)
    }


def without_companions(source: str, names: Sequence[str], config: DataConfig, training: bool) -> Sequence[str]:
    if config.companions == "keep" or not (found := companions(names)):
        return names
    files = {name for each in found.values() for name in each}
    what = f"{counted(len(files), 'file')} named {some(found, 4)}, such as {min(files)}"
    if config.companions == "refuse":
        choice = "Leave them out with --opt data.companions=skip, or keep them with --opt data.companions=keep."
        raise UserError(
            f"{source} has {what}, which look like masks or copies of other images. "
            + (choice if training else "Give a folder without them.")
        )
    aloud(f"Leaving out {what}.")
    return [name for name in names if name not in files]


def split_level(source: str, names: Sequence[str], folders: Sequence[list[str]], version: int) -> int | None:
    """The depth at which folders are called train and test. A `train` with neither of its fellows may be a class."""
    side = cache(side_named if version > 1 else lambda name: SIDES.get(name.lower()))
    common = len(os.path.commonprefix(list(folders)))  # noqa: RUF071 (these are lists of parts)
    for level in range(common, max(map(len, folders)) if version > 1 else common + 1):
        here = [parts[level] if len(parts) > level else "" for parts in folders]
        sides = {side(name) for name in set(here)} - {None}
        others = {name for name in set(here) if not side(name) and not UNLABELLED.intersection(words_in(name))}
        depths = {len(parts) for parts in folders}
        if "train" in sides and (len(sides) > 1 or (level == common and len(depths) > 1)):
            if others:
                stray = next(name for name, part in zip(names, here, strict=True) if part in others)
                raise UserError(f"{source} has a train folder, but {stray} is in none of train, val and test. Move it.")
            return level
        nested = sum(len(parts) > level + 1 for parts in folders) > len(folders) / 2
        if "test" in sides and "train" not in sides and level == common and nested:
            raise UserError(
                f"{source} has a test folder, but no train folder beside it. Name the training images' folder train."
            )
    return None


def one_spelling(classes: list[str | None], sides: Sequence[str | None]) -> list[str | None]:
    """`train/cat` and `test/Cat` are one class. Two spellings side by side, such as `a` and `A`, are two."""
    spellings = defaultdict(list)
    pairs = {(side, name) for side, name in zip(sides, classes, strict=True) if name}
    for side, name in sorted(pairs, key=lambda pair: (pair[0] != "train", pair[1])):
        spellings[folded(name)].append((side, name))
    usual = {
        name: each[0][1]
        for each in spellings.values()
        if len({side for side, _ in each}) == len(each)
        for _, name in each
    }
    return [name and usual.get(name, name) for name in classes]


def read_layout(source: str, names: Sequence[str], config: DataConfig) -> tuple[Column, list[str | None]]:
    """Each image's class, and its split where the folders give one."""
    folders = [name.split("/")[:-1] for name in names]
    common = len(os.path.commonprefix(folders))  # noqa: RUF071
    sides: list[str | None] = [None] * len(names)
    if (level := split_level(source, names, folders, config.split_version)) is not None:
        sides = [side_named(parts[level]) or UNUSED for parts in folders]
        if unused := Counter(parts[level] for parts, side in zip(folders, sides, strict=True) if side == UNUSED):
            aloud(f"Leaving out {counted(unused.total(), 'image')} in {some(unused)}, beside the splits' folders.")
        # An archive that is unpacked into a folder of its own name gives train/train.
        single = {
            parts[level]
            for parts in folders
            if parts[level + 1 : level + 2] != [parts[level]] or len(parts) < level + 3
        }
        folders = [parts[:level] + parts[level + 1 + (parts[level] not in single) :] for parts in folders]
    paths = [parts[common:] for parts in folders]
    if config.split_version > 1:
        paths = [[part for part in parts if part.casefold() not in CONTAINERS] for parts in paths]
    depth = config.class_folders or None
    column = Column.of_names(one_spelling(["/".join(parts[:depth]) or None for parts in paths], sides))
    if deep := next((parts for parts in paths if len(parts) > (depth or 1)), None):
        aloud(
            f"The images in {'/'.join(deep)} are of the class '{'/'.join(deep[:depth])}'. "
            "To choose how many levels of folders name a class, pass --opt data.class_folders=N."
        )
    return column, sides
