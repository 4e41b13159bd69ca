"""What the folders of image files say of their splits and classes."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from gvae_cli.core.errors import UserError, aloud, counted, some
from gvae_cli.data.column import Column
from gvae_cli.data.config import DataConfig
from gvae_cli.data.names import shared_parts
from gvae_cli.data.words import CONTAINERS, SIDES, folded, side_named, without_side, words_in

UNLABELLED = {"pred", "predict", "prediction", "predictions", "unlabeled", "unlabelled"}
UNUSED = "unused"


def split_level(source: str, folders: set[tuple[str, ...]], common: int, version: int) -> int | None:
    """The depth at which folders are called train and test. `train` and `test_tube` may also be classes."""
    for level in range(common, max(map(len, folders)) if version > 1 else common + 1):
        here = {parts[level] if len(parts) > level else "" for parts in folders}
        sides = {name: side for name in here if (side := side_named(name) if version > 1 else SIDES.get(name.lower()))}
        others = {name for name in here if name not in sides and not UNLABELLED.intersection(words_in(name))}
        trains = {name for name, side in sides.items() if side == "train"}
        if trains and sides.keys() - trains and not others:
            return level
        if {without_side(name) for name in trains} & {without_side(name) for name in sides.keys() - trains}:
            raise UserError(
                f"{source} has folders for {some(sorted(sides))}, but beside them {min(others) or 'loose images'}, "
                "in no split. Move that away, or give --data a folder that holds the splits alone."
            )
        plain = {name for name in sides if not without_side(name)}
        holders = {parts[level] for parts in folders if len(parts) > level + 1}
        if level == common and plain & holders:
            if trains and not others:
                return level
            if trains and holders <= trains:
                raise UserError(
                    f"{source} has a train folder of classes, and beside it {min(others) or 'loose images'}. Move that."
                )
            if not trains and "test" in map(sides.get, plain):
                raise UserError(
                    f"{source} has a test folder, but no train folder beside it. Name the training folder train."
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
    common = len(shared_parts(names))
    sides: list[str | None] = [None] * len(names)
    if (level := split_level(source, set(map(tuple, folders)), common, config.split_version)) is not None:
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
