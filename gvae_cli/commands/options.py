"""Arguments that several commands share."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Checkpoint = Annotated[
    str,
    Argument(
        metavar="CKPT",
        help="A checkpoint or a run folder; a bare ckpt.safetensors may mean the newest run's.",
    ),
]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Seed = Annotated[int, Option(min=0, max=2**63 - 1, help="The seed of all that is random.")]
Data = Annotated[str | None, Option(metavar="NAME|PATH", help="The data; by default, the model's own.")]
Labels = Annotated[
    list[Path] | None, Option(metavar="TABLE", help="The labels, in one table or several; by default, the model's own.")
]
Split = Annotated[str, Option(metavar="train|validation|test|all", help="Which examples.")]
Force = Annotated[bool, Option("--force", help="Replace a file that gvae did not write, unless it is an input.")]
Code = Annotated[
    str | None, Option(metavar="FILE.py:CLASS", help="The backbone's code, if the model was trained with your own.")
]
Rendered = Annotated[
    bool, Option("--rendered", help="Give the decoder's own rendering, at the model's size, and not the edited image.")
]
Assignments = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="NAME=VALUE",
        help="Set a dial in its own units, or move it, as in age+=10; repeat it for more.",
    ),
]


def require_extra(extra: str, *modules: str) -> None:
    from gvae_cli.core import UserError

    if not all(map(find_spec, modules)):
        raise UserError(f"This command needs the '{extra}' extra. In a checkout of gvae, run: pip install '.[{extra}]'")


def words(given: list[str] | None) -> list[str]:
    """A flag's values, whether it was repeated or they were joined by commas."""
    return [word.strip() for each in given or [] for word in each.split(",") if word.strip()]


def assignments(pairs: list[str] | None, usage: str = "--set takes NAME=VALUE, as in rotation=15") -> dict[str, str]:
    from gvae_cli.core import UserError

    values: dict[str, str] = {}
    for pair in pairs or []:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals):
            raise UserError(f"{usage}, not '{pair}'.")
        if values.setdefault(name, value) != value:
            raise UserError(f"{name} is given twice, as {values[name]} and as {value}. Keep one.")
    return values
