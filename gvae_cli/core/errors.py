"""What users are told: the one exception that they are meant to see, and notes on what was left out."""

import logging
import re
from collections.abc import Iterable
from difflib import get_close_matches
from unicodedata import normalize

from gvae_cli.text import inert


class UserError(Exception):
    """A mistake in the user's input. The message gives the cause and the remedy."""


def is_out_of_memory(error: BaseException) -> bool:
    """torch has a class for it on CUDA alone. Its other allocators raise a plain RuntimeError."""
    words = "OutOfMemoryError|out of memory|DefaultCPUAllocator|bad_alloc|ALLOC_FAILED"
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and bool(re.search(words, repr(error))))


def aloud(text: str) -> None:
    """Say what was left out or decided. As a warning, it shows in Python too."""
    logging.getLogger("gvae_cli").warning(inert(text))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def some(names: Iterable[object], most: int = 12) -> str:
    """A list for a message, cut short when it is long."""
    words = [str(name) for name in names]
    more = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more


def did_you_mean(what: str, name: str, known: Iterable[str]) -> UserError:
    """The error for an unknown name, with the nearest known one."""
    by_folded = {option.casefold(): option for option in known}
    if not by_folded:
        return UserError(f"Unknown {what} '{name}': there are none to choose from.")
    near = get_close_matches(name.casefold(), by_folded, n=1)
    hint = f" Did you mean '{by_folded[near[0]]}'?" if near else ""
    return UserError(f"Unknown {what} '{name}'.{hint} Choose from: {some(by_folded.values())}.")


def choose(what: str, name: str, known: Iterable[str]) -> str:
    """The known name that the user means; letter case counts only to tell two names apart."""
    options = list(known)
    if name in options:
        return name
    typed = normalize("NFC", name.strip()).casefold()  # macOS spells an accent in a folder's name as two characters.
    same = [option for option in options if normalize("NFC", option).casefold() == typed]
    if len(same) != 1:
        raise did_you_mean(what, name, options)
    return same[0]
