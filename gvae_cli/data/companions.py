"""Masks, thumbnails and augmented copies: images that lie among the examples, and are none."""

import re
from collections import defaultdict
from collections.abc import Sequence

from gvae_cli.core.errors import UserError, aloud, counted, some
from gvae_cli.data.config import DataConfig
from gvae_cli.data.words import CONTAINERS, words_in

SURE = {"masks", "segmentation", "segmentations", "gt", "groundtruth", "labels", "annotations", "thumbnails"}
MASKS = SURE | {"mask", "seg", "label", "annotation", "manual", "thumb", "thumbs", "thumbnail"}
"""Those that are not sure may be classes, unless they stand beside a folder of `images`."""
IMAGE = {"image", *CONTAINERS}
SEPARATORS = re.compile(r"[-_. ]+")


def mask_folders(folders: set[str]) -> dict[str, str]:
    """Each folder's path → the part of it that says that it holds masks."""
    plain = [each for each in folders if not MASKS.intersection(words_in(each))]
    marks = MASKS if any(CONTAINERS.intersection(words_in(each)) for each in plain) else SURE
    shared = set.intersection(*(set(each.split("/")) for each in folders))
    found = {
        each: part
        for each in folders
        for part in reversed(each.split("/"))
        if part not in shared and marks.intersection(words_in(part))
    }
    return found if len(found) < len(folders) else {}


def companions(names: Sequence[str]) -> dict[str, list[str]]:
    """Pattern → the files in a folder of masks, or named after another image."""
    places = [name.rpartition("/") for name in names]
    tokens = [(folder, tuple(SEPARATORS.split(file.casefold().rpartition(".")[0]))) for folder, _, file in places]
    stems = {*tokens, *((folder, tuple(word for word in own if word not in IMAGE)) for folder, own in tokens)}
    in_masks = mask_folders({folder for folder, _ in tokens})
    masks, copies = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for name, (folder, own) in zip(names, tokens, strict=True):
        if folder in in_masks:
            masks[f"{in_masks[folder]}/*"].append(name)
        elif own[0] in MASKS and (folder, own[1:]) in stems:
            masks[f"{own[0]}_*"].append(name)
        elif marks := [word for at, word in enumerate(own) if at and word in MASKS and (folder, own[:at]) in stems]:
            masks[f"*_{marks[0]}"].append(name)
        elif (folder, own[:-1]) in stems and (word := own[-1].rstrip("0123456789")).isalpha():
            copies[f"*_{word}"] += [] if word in {"copy", *IMAGE} else [name]
    return masks | {pattern: each for pattern, each in copies.items() if len(each) >= max(3, len(names) / 10)}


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
