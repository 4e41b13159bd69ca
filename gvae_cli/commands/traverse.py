"""gvae traverse"""

from pathlib import Path
from typing import Annotated

from typer import Option

from gvae_cli.commands.console import say
from gvae_cli.commands.options import Checkpoint, Code, Device, Force, Rendered, Seed


def traverse(
    checkpoint: Checkpoint,
    dim: Annotated[
        list[str] | None,
        Option(metavar="N|NAME", help="A latent, counted from 1, or a dial. Default: every dial."),
    ] = None,
    image: Annotated[list[Path] | None, Option(help="Edit this image, and not a random draw.")] = None,
    out: Annotated[Path, Option(help="A .png grid or a .gif.")] = Path("traversal.png"),
    rows: Annotated[int, Option(min=1, max=64, help="Random starting points.")] = 6,
    steps: Annotated[int | None, Option(min=2, max=200, help="Values in a sweep. Default: 9, or 25 in a GIF.")] = None,
    span: Annotated[
        float | None, Option(min=0, max=100, help="Sweep the latent from -span to +span. Default: the data's range.")
    ] = None,
    rendered: Rendered = False,
    seed: Seed = 0,
    force: Force = False,
    backbone: Code = None,
    device: Device = "auto",
) -> None:
    """Draw what happens as a latent is turned."""
    from gvae_cli import api
    from gvae_cli.data.files import check_suffix

    check_suffix(out, ".png", ".gif")
    model = api.load(checkpoint, device, backbone)
    model.traverse(
        dim or (), image or None, out=out, rows=rows, steps=steps, span=span, seed=seed, rendered=rendered, force=force
    )
    say(f"Wrote {out}")
