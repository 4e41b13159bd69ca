"""gvae encode"""

from pathlib import Path
from typing import Annotated

from typer import Option

from gvae_cli.commands.console import say
from gvae_cli.commands.options import Checkpoint, Code, Data, Device, Force, Labels, check_suffix


def encode(
    checkpoint: Checkpoint,
    data: Data = None,
    labels: Labels = None,
    split: Annotated[str, Option(metavar="train|validation|test|all", help="Which images.")] = "all",
    out: Annotated[Path, Option(help="A .csv of means, or an .npz with log-variances too.")] = Path("latents.csv"),
    force: Force = False,
    backbone: Code = None,
    device: Device = "auto",
) -> None:
    """Export the latents of a data set."""
    from gvae_cli import api
    from gvae_cli.api.datasets import data_for
    from gvae_cli.api.outputs import outputs_for
    from gvae_cli.core.errors import choose
    from gvae_cli.render.exports import write_latents

    check_suffix(out, ".csv", ".npz")
    split = choose("split", split, ("train", "validation", "test", "all"))
    trained = api.load(checkpoint, device, backbone).trained
    with outputs_for(trained, [data, *(labels or [])], force).writing(out):
        dataset = data_for(trained, data, labels, labelled=split != "all")
        if not len(rows := dataset.splits[dataset.held_out if split == "test" else split]):
            raise api.UserError(f"The {split} split of '{dataset.name}' is empty. Use --split all.")
        write_latents(out, dataset.ids_of(rows), trained.encode(dataset.chunks(rows)), trained.columns)
    say(f"Wrote {len(trained.columns)} latents of {len(rows):,} images to {out}")
