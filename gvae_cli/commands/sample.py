"""gvae sample"""

from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Option

from gvae_cli.commands.console import note, say
from gvae_cli.commands.options import Assignments, Checkpoint, Code, Device, Force, Seed, assignments

MOST_IN_GRID = 1024


def sample(
    checkpoint: Checkpoint,
    pairs: Assignments = None,
    count: Annotated[int, Option("-n", "--count", min=1, max=100_000, help="How many.")] = 32,
    image: Annotated[list[Path] | None, Option(help="Draw more of the kind that these images show; repeat it.")] = None,
    out: Annotated[
        Path, Option(help="A .png grid, an .npy array, a .csv of features, or a folder for one file each.")
    ] = Path("samples.png"),
    seed: Seed = 0,
    force: Force = False,
    backbone: Code = None,
    device: Device = "auto",
) -> None:
    """Generate images, with dials set as you like."""
    import torch

    from gvae_cli import api
    from gvae_cli.api.inputs import as_input
    from gvae_cli.api.outputs import outputs_for
    from gvae_cli.data.arrays import unscaled
    from gvae_cli.data.features import as_frame
    from gvae_cli.data.files import check_suffix
    from gvae_cli.data.rasters import is_stack
    from gvae_cli.data.streams import write_npy
    from gvae_cli.render import pictures
    from gvae_cli.render.exports import write_frames

    values = assignments(pairs)
    model = api.load(checkpoint, device, backbone)
    given = as_input(image, model.preprocess) if image else None
    outputs, draw = (
        outputs_for(model.trained, image or [], force),
        partial(model.drawn, count, values, image or None, seed),
    )
    if out.suffix.lower() == ".npy":
        with outputs.writing(out):
            write_npy(out, (unscaled(x, model.preprocess).numpy() for x in draw()), count)
    elif out.suffix.lower() == ".csv" and not model.trained.header.data.is_image:
        with outputs.writing(out):
            write_frames(out, (as_frame(x, model.preprocess).convert_dtypes() for x in draw()))
    elif out.suffix and not out.is_dir():
        check_suffix(out, ".png", ".npy", *[".csv"] * (not model.trained.header.data.is_image))
        if count > MOST_IN_GRID:
            raise api.UserError(f"A grid holds at most {MOST_IN_GRID:,} images. Give --out a folder.")
        title = ", ".join(pairs or []) or "samples"
        panels = [pictures.sheet(torch.cat(list(draw())), title)]
        with outputs.writing(out):
            pictures.save(panels if given is None else [pictures.sheet(given, "given"), *panels], model.preprocess, out)
    else:
        paths = [out / f"{i:05d}.{'tif' if is_stack(model.preprocess.shape) else 'png'}" for i in range(count)]
        with outputs.writing(out, paths):
            pictures.save_each(chain.from_iterable(draw()), model.preprocess, paths)
        if (older := paths[0].with_stem(f"{count:05d}")).exists():
            note(f"{out} also holds older files, from {older.name} on.")
    say(f"Wrote {count:,} samples to {out}")
