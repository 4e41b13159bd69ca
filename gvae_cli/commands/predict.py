"""gvae predict"""

from pathlib import Path
from typing import Annotated

from typer import Option

from gvae_cli.commands.console import say
from gvae_cli.commands.options import Checkpoint, Code, Data, Device, Force, Labels, Split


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
    from gvae_cli.api.outputs import outputs_for
    from gvae_cli.core.errors import counted
    from gvae_cli.data.files import check_suffix
    from gvae_cli.render.exports import write_predictions

    check_suffix(out, ".csv")
    model = api.load(checkpoint, device, backbone)
    with outputs_for(model.trained, [data, *(labels or [])], force).writing(out):
        write_predictions(out, table := model.predict(data, labels=labels or None, split=split))
    say(f"Wrote the predictions for {counted(len(table), model.preprocess.noun)} to {out}")
