"""gvae interpolate"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gvae_cli.commands.console import say
from gvae_cli.commands.options import Checkpoint, Code, Device, Force, check_suffix, words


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
    from gvae_cli.api.inputs import as_input
    from gvae_cli.api.outputs import outputs_for
    from gvae_cli.core.errors import choose
    from gvae_cli.render import pictures, traversal

    check_suffix(out, ".png", ".gif")
    model = api.load(checkpoint, device, backbone)
    divided = 0 < model.trained.guided < len(model.names)
    parts = [choose("part", name, traversal.PARTS) for name in words(part)] or traversal.PARTS[: 3 if divided else 1]
    if not divided and set(parts) != {"all"}:
        raise api.UserError("This model's latents are all guided or all unguided, so only --part all means anything.")
    panels = traversal.interpolation(model.trained, as_input([a, b], model.preprocess), parts, steps)
    with outputs_for(model.trained, [a, b], force).writing(out):
        pictures.save(panels, model.preprocess, out)
    say(f"Wrote {out}")
