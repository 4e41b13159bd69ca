"""Text that came from users' files, made safe to show. It imports nothing heavy, as `--help` needs it."""

import re


def inert(text: object) -> str:
    """Control characters are shown, and never obeyed."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], str(text))
