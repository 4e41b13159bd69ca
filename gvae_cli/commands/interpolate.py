"""gvae interpolate"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gvae_cli.commands.console import say
from gvae_cli.commands.options import Checkpoint, Code, Device, Force, words


def interpolate(
    checkpoint: Checkpoint,
    a: Annotated[Path, Argument(help="The image to start from.")],
    b: Annotated[Path, Argument(help="The image to move towards.")],
    part: Annotated[
        list[str] | None, Option(metavar="all|guided|rest", help="The latents that move. Default: a row for each.")
    ] = None,
    out: Annotated[Path, Option(help="A .png grid or a .gif.")] = Path("interpolation.png"),
    steps: Annotated[int, Option(min=2, max=200)] = 9,
    force: Force = False,
    backbone: Code = None,
    device: Device = "auto",
) -> None:
    """Draw the way from one image to another."""
    from gvae_cli import api
    from gvae_cli.data.files import check_suffix

    check_suffix(out, ".png", ".gif")
    api.load(checkpoint, device, backbone).interpolate(a, b, parts=words(part), steps=steps, out=out, force=force)
    say(f"Wrote {out}")
