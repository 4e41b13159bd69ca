"""How people spell the names of folders, columns and classes."""

import re
import unicodedata
from functools import lru_cache

from gvae_cli.core.dial import TRUTH

PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {ord("−"): ord("-")}
"""Full-width characters and the minus sign → what is on an ASCII keyboard."""
NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
SIDES = dict.fromkeys(("train", "training"), "train") | dict.fromkeys(("test", "testing"), "test")
SIDES |= dict.fromkeys(("val", "valid", "validation"), "validation")
CONTAINERS = {"images", "imgs", "img", "jpegimages"}
"""Folders that say nothing of their images."""


def natural(name: str) -> list[str | int]:
    """A sort key that puts img2 before img10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]{1,18})", name))]


def words_in(name: str) -> list[str]:
    """`PatientID` and `patient_id2` → patient, id."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.translate(PLAIN)).casefold())


def side_of(word: str) -> str | None:
    return SIDES.get(re.sub("(set|data|images)$", "", word))


def without_side(name: str) -> frozenset[str]:
    """The other words of a name: the same for `seg_train` and `seg_test`, and none for `Test Set`."""
    return frozenset(word for word in words_in(name) if not side_of(word) and word not in ("set", "data"))


@lru_cache(4096)
def side_named(name: str) -> str | None:
    """The split that a name such as `seg_train`, `Test Set` or `val2017` stands for."""
    sides = set(map(side_of, words_in(name))) - {None}
    return sides.pop() if len(sides) == 1 else None


def folded(text: str) -> str:
    """The same for spellings that differ only in case, width, spacing or a last full stop."""
    return " ".join(unicodedata.normalize("NFC", text).translate(PLAIN).casefold().split()).rstrip(".\0")


def meaning(name: str) -> str | float:
    """The same for two spellings of a class in different files, such as `Cat` and `cat`, or `1.0` and `yes`."""
    text = folded(name)
    if re.fullmatch(NUMBER, text):
        return float(text)
    return float(TRUTH[text]) if text in TRUTH else text
