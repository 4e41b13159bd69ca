"""gvae export"""

from pathlib import Path
from typing import Annotated

from typer import Option

from gvae_cli.commands.console import say
from gvae_cli.commands.options import Checkpoint, Code, Force, require_extra


def export(
    checkpoint: Checkpoint,
    out: Annotated[Path, Option(help="The folder for encoder.onnx and decoder.onnx.")] = Path("onnx"),
    force: Force = False,
    backbone: Code = None,
) -> None:
    """Write the encoder and decoder as ONNX, checked against onnxruntime."""
    require_extra("onnx", "onnx", "onnxscript", "onnxruntime")
    from gvae_cli import api

    for path, difference in api.load(checkpoint, "cpu", backbone).export(out, force).items():
        say(f"Wrote {path}; in onnxruntime it differs from the model by at most {difference:.1e}")
