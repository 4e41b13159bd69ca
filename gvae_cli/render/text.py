"""Users' names in pictures: a font that has their letters, or else their code points, and never empty boxes."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import ImageFont

from gvae_cli.text import inert

SIZE = 13


def is_latin(text: str) -> bool:
    """The usual font has all of Latin-1, and so needs no reading for `°` or `µm`."""
    return max(text, default="") <= "ÿ"


@cache
def usual_font() -> str:
    """DejaVu Sans, which comes with matplotlib. That is slow to import, so it is only located."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return str(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf")


@cache
def letters_in(path: str) -> frozenset[int]:
    from fontTools.ttLib import TTFont, TTLibError  # Most names never need it.

    try:
        with TTFont(path, fontNumber=0, lazy=True) as font:
            scalable = "glyf" in font or "CFF " in font
            return frozenset(font.getBestCmap() or ()) if scalable else frozenset()
    except (TTLibError, OSError, KeyError):
        return frozenset()


@cache
def font_file(text: str) -> str:
    """The usual font or, if that lacks a letter, an installed one that has them all."""
    if is_latin(text) or (wanted := set(map(ord, text))) <= letters_in(usual_font()):
        return usual_font()
    from matplotlib.font_manager import findSystemFonts

    installed = sorted(findSystemFonts(), key=lambda path: ("bold" in path.lower(), "sans" not in path.lower(), path))
    return next(
        (path for path in installed if "lastresort" not in path.lower() and wanted <= letters_in(path)), usual_font()
    )


def legible(text: str) -> str:
    """What `font_file` of the result can draw."""
    if is_latin(text := inert(" ".join(text.splitlines()))):
        return text
    return "".join(each if ord(each) in letters_in(font_file(text)) else f"<U+{ord(each):04X}>" for each in text)


@cache
def loaded(path: str) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, SIZE)


def font_for(text: str) -> ImageFont.FreeTypeFont:
    return loaded(font_file(legible(text)))


def width_of(text: str) -> int:
    return int(font_for(text).getlength(legible(text))) + 1
