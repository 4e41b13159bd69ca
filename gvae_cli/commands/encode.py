"""gvae encode"""

from pathlib import Path
from typing import Annotated

from typer import Option

from gvae_cli.commands.console import say
from gvae_cli.commands.options import Checkpoint, Code, Data, Device, Force, Labels, Split


def encode(
    checkpoint: Checkpoint,
    data: Data = None,
    labels: Labels = None,
    split: Split = "all",
    out: Annotated[Path, Option(help="A .csv of means, or an .npz with log-variances too.")] = Path("latents.csv"),
    force: Force = False,
    backbone: Code = None,
    device: Device = "auto",
) -> None:
    """Export the latents of a data set."""
    from gvae_cli import api
    from gvae_cli.api.datasets import rows_for
    from gvae_cli.api.outputs import outputs_for
    from gvae_cli.data.files import check_suffix
    from gvae_cli.render.exports import write_latents

    check_suffix(out, ".csv", ".npz")
    trained = api.load(checkpoint, device, backbone).trained
    with outputs_for(trained, [data, *(labels or [])], force).writing(out):
        dataset, rows = rows_for(trained, data, labels, split)
        write_latents(out, dataset.ids_of(rows), trained.encodings(dataset.chunks(rows)), trained.columns)
    say(f"Wrote {len(trained.columns)} latents of {len(rows):,} {dataset.preprocess.noun}s to {out}")
