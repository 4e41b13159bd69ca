"""gvae edit"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gvae_cli.commands.console import say
from gvae_cli.commands.options import Assignments, Checkpoint, Code, Device, Force, Rendered, assignments


def edit(
    checkpoint: Checkpoint,
    images: Annotated[list[Path], Argument(metavar="IMAGE|DIR...", help="Images, folders of them, or .npy files.")],
    pairs: Assignments = None,
    out: Annotated[Path, Option(help="The folder for the edited files, which keep their names.")] = Path("edited"),
    rendered: Rendered = False,
    force: Force = False,
    backbone: Code = None,
    device: Device = "auto",
) -> None:
    """Set dials on your own images."""
    from gvae_cli import api
    from gvae_cli.api.editing import edit_files
    from gvae_cli.render.edit_table import summary

    values = assignments(pairs)
    model = api.load(checkpoint, device, backbone)
    if not values:
        raise api.UserError(
            f"Say what to change, with --set NAME=VALUE. The dials: {', '.join(model.dials) or 'z1, z2, ...'}."
        )
    for line in summary(edit_files(model, images, values, out, rendered, force)):
        say(line)
