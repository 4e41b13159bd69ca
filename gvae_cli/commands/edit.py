"""gvae edit"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gvae_cli.commands.console import say
from gvae_cli.commands.options import Assignments, Checkpoint, Code, Device, Force, Rendered, assignments


def edit(
    checkpoint: Checkpoint,
    examples: Annotated[
        list[Path],
        Argument(metavar="IMAGE|DIR|TABLE...", help="Images, folders of them, .npy files, or tables of features."),
    ],
    pairs: Assignments = None,
    values: Annotated[
        Path | None, Option(metavar="TABLE", help="A value for each example, in columns named as in age, or age+=.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Hold a feature fixed; repeat it for more.")
    ] = None,
    out: Annotated[Path, Option(help="The folder for the edited files, which keep their names.")] = Path("edited"),
    rendered: Rendered = False,
    force: Force = False,
    backbone: Code = None,
    device: Device = "auto",
) -> None:
    """Set dials on your own images or tables."""
    from gvae_cli import api

    shared = assignments(pairs) or None
    model = api.load(checkpoint, device, backbone)
    say(str(model.edit_files(examples, shared, table=values, keep=keep or (), out=out, rendered=rendered, force=force)))
