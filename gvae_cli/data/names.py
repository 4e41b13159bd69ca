"""Finds images by the ways in which a table may name them, or their subjects."""

import filecmp
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from gvae_cli.data.rasters import SUFFIXES
from gvae_cli.data.words import side_named


def normal(name: str) -> str:
    return unicodedata.normalize("NFC", name.replace("\\", "/")).replace("\xa0", " ").removeprefix("./")


def stem(name: str) -> str:
    start, dot, suffix = name.rpartition(".")
    return start if dot + suffix.lower() in SUFFIXES else name


def is_file_name(cell: str) -> bool:
    return stem(cell) != cell


def shared_parts(ids: Sequence[str]) -> list[str]:
    """The folders that every path starts with."""
    levels = zip(*{tuple(each.split("/")[:-1]) for each in ids}, strict=False)
    return [level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels)]


def shared_folder(ids: Sequence[str]) -> str:
    return "/".join(shared_parts(ids))


def unpadded(name: str) -> str:
    """Spreadsheets drop a number's leading zeros, and pandas may add `.0`."""
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", name)


class Names:
    """The most exact way comes first."""

    def __init__(self, ids: Sequence[str], source: Path) -> None:
        shared = shared_folder(ids)
        self.root, self.ids = source.resolve() / shared, [normal(each[len(shared) :].lstrip("/")) for each in ids]
        self.exact = {name: [index] for index, name in enumerate(self.ids)}
        self.folded: dict[str, list[int]] = defaultdict(list)
        self.tails: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(self.ids):
            key = stem(name.casefold())
            self.folded[key].append(index)
            parts = key.split("/")
            for tail in {*("/".join(parts[depth:]) for depth in range(1, len(parts))), unpadded(parts[-1])}:
                self.tails[tail].append(index)

    def find(self, cell: str) -> tuple[list[int], str]:
        """The images, and any leading folders of the cell that lie above the data's own."""
        parts = normal(cell).split("/")
        for depth in range(len(parts)):
            name = "/".join(parts[depth:])
            found = self.exact.get(name) or self.folded.get(key := stem(name.casefold()))
            if found := found or ([] if depth else self.tails.get(unpadded(key))):
                return found, "/".join(parts[:depth])
        return [], ""

    def agreement(self, above: str) -> float:
        """How many of those folders, from the last, are the data's. Infinite if all are; −1 for another split."""
        theirs = [part for part in above.casefold().split("/") if part.strip(".")]
        for depth, (one, other) in enumerate(zip(theirs[::-1], self.root.parts[::-1], strict=False)):
            if one != other.casefold():
                return -1 if side_named(one) and side_named(other) not in (None, side_named(one)) else depth
        return np.inf

    def is_another_file(self, cell: str, image: int, table: Path) -> bool:
        own = self.root / self.ids[image]
        places = (base / normal(cell) for base in (table.resolve().parent, *self.root.parents))
        named = next((place for place in places if place.is_file()), None)
        return named is not None and own.is_file() and not filecmp.cmp(named, own, shallow=False)


def subjects_in(names: Names) -> list[dict[str, list[int]]]:
    """The ways in which paths may say whose an image is: by a level of folders, or by the start of its name."""
    ways: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, name in enumerate(names.ids):
        *folders, file = name.casefold().split("/")
        starts = [file[: match.start()] for match in re.finditer(r"[-_. ]", file)]
        for way, subject in (*enumerate(folders), *((-1 - depth, each) for depth, each in enumerate(starts))):
            ways[way][unpadded(subject)].append(index)
    return list(ways.values())


def by_subject(cells: pd.Series, ways: list[dict[str, list[int]]]) -> pd.Series:
    keys = cells.map(lambda cell: unpadded(normal(cell).casefold()))
    found = (keys.map(dict(way).get).dropna().explode().astype(int) for way in ways)
    return max(found, key=lambda images: images.nunique(), default=pd.Series([], dtype=int))
