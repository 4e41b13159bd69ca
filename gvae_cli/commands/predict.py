"""gvae predict"""

from pathlib import Path
from typing import Annotated

from typer import Option

from gvae_cli.commands.console import say
from gvae_cli.commands.options import Checkpoint, Code, Data, Device, Force, Labels, Split, check_suffix


def predict(
    checkpoint: Checkpoint,
    data: Data = None,
    labels: Labels = None,
    split: Split = "all",
    out: Annotated[Path, Option(help="A .csv file.")] = Path("predictions.csv"),
    force: Force = False,
    backbone: Code = None,
    device: Device = "auto",
) -> None:
    """Read each example's attributes, with calibrated probabilities."""
    from gvae_cli import api
    from gvae_cli.api.datasets import rows_for
    from gvae_cli.api.outputs import outputs_for
    from gvae_cli.api.predicting import predictions, require_dials, say_trained_on
    from gvae_cli.core.errors import counted
    from gvae_cli.render.exports import write_predictions

    check_suffix(out, ".csv")
    require_dials(trained := api.load(checkpoint, device, backbone).trained)
    with outputs_for(trained, [data, *(labels or [])], force).writing(out):
        dataset, rows = rows_for(trained, data, labels, split)
        say_trained_on(trained, dataset, rows)
        write_predictions(out, predictions(trained, dataset.ids_of(rows), trained.encode(dataset.chunks(rows)).mean))
    say(f"Wrote the predictions for {counted(len(rows), dataset.preprocess.noun)} to {out}")
