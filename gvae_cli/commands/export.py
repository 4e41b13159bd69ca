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
    from gvae_cli.api.outputs import outputs_for
    from gvae_cli.model.export import FILES, export_onnx

    trained = api.load(checkpoint, "cpu", backbone).trained
    with outputs_for(trained, force=force).writing(out, [out / name for name in FILES]):
        differences = export_onnx(trained, out)
    for path, difference in differences.items():
        say(f"Wrote {path}; in onnxruntime it differs from the model by at most {difference:.1e}")
