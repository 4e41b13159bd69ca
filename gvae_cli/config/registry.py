"""Finds backbones, guides and objectives through entry points, and imports each only when it is used."""

import inspect
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from gvae_cli.core import Backbone, Guide, Objective, UserError, did_you_mean

Kind = Literal["backbone", "guide", "objective"]
BASES: dict[Kind, type] = {"backbone": Backbone, "guide": Guide, "objective": Objective}


@cache
def installed(kind: Kind) -> dict[str, EntryPoint]:
    return dict(sorted((point.name, point) for point in entry_points(group=f"gvae.{kind}s")))


def find(kind: Kind, name: str) -> Any:
    """The class registered under `name`."""
    if name not in installed(kind):
        raise did_you_mean(kind, name, [*installed(kind), *(["none"] if kind == "guide" else [])])
    point = installed(kind)[name]
    try:
        part = point.load()
    except Exception as error:  # Somebody else's code can fail in any way.
        raise UserError(f"The {kind} '{name}' ({point.value}) failed to load: {error!r}.") from error
    return checked(kind, name, part)


def checked(kind: Kind, name: str, part: object) -> Any:
    if not (isinstance(part, type) and issubclass(part, BASES[kind])):
        raise UserError(f"The {kind} '{name}' is not a subclass of gvae_cli.core.{BASES[kind].__name__}.")
    if inspect.isabstract(part):
        raise UserError(f"The {kind} '{name}' lacks {', '.join(sorted(part.__abstractmethods__))}.")  # type: ignore[attr-defined]
    return part


def summaries(kind: Kind) -> dict[str, str]:
    """A line on each installed part. A broken one says what is wrong, and spoils nothing else."""
    lines = {}
    for name in installed(kind):
        try:
            lines[name] = (inspect.getdoc(find(kind, name)) or "").partition("\n")[0]
        except UserError as error:
            lines[name] = f"BROKEN: {error}"
    return lines
