"""Text that came from users' files, made safe to show. It imports nothing heavy, as `--help` needs it."""

import re

FORMULA = re.compile(r"\s*[=@+-]|[\t\r]")


def inert(text: object) -> str:
    """Control characters are shown, and never obeyed."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], str(text))


def inert_path(name: str) -> str:
    """The same relative path, in a form that no spreadsheet takes for a formula."""
    return f"./{name}" if FORMULA.match(name) else name


def inert_text(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) and not re.fullmatch(r"[+-][\d.]+", text) else text
