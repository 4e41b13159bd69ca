"""The encoder and decoder as ONNX."""

import json
import logging
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from gvae_cli.core import UserError
from gvae_cli.data.files import atomic
from gvae_cli.model.trained import Trained

TOLERANCE = 1e-3
FILES = ENCODER, DECODER = "encoder.onnx", "decoder.onnx"


class Half(nn.Module):
    """One direction of a model, as a module."""

    def __init__(self, model: nn.Module, run: Callable[[Tensor], tuple[Tensor, ...]]) -> None:
        super().__init__()
        self.model, self.run = model, run

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return self.run(x)


def export_half(half: Half, example: Tensor, names: list[str], metadata: str, path: Path) -> float:
    """Write the file only if onnxruntime agrees with torch, on another batch size. Gives the largest difference."""
    import onnxruntime
    from onnx_ir.passes.common import NameFixPass

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        try:
            program = torch.onnx.export(
                half.eval(),
                (example[:2],),
                input_names=names[:1],
                output_names=names[1:],
                dynamic_shapes=({0: "batch"},),
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise UserError(f"torch cannot export this backbone: {error.__cause__ or error}") from error
    assert program is not None
    NameFixPass()(program.model)  # A step inside may have an output's name, such as `mean`.
    program.model.metadata_props["gvae"] = metadata
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # They hold stack traces, with local paths.
    with atomic(path) as temporary:
        program.save(temporary, external_data=False)
        session = onnxruntime.InferenceSession(temporary, providers=["CPUExecutionProvider"])
        pairs = zip(session.run(None, {names[0]: example.numpy()}), half(example), strict=True)
        difference = max(float(np.abs(theirs - ours.numpy()).max()) for theirs, ours in pairs)
        if not difference <= TOLERANCE:
            raise UserError(
                f"{path.name} would differ from the model by {difference:.2g} in onnxruntime, so it was not written."
            )
    return difference


def export_onnx(trained: Trained, folder: Path) -> dict[Path, float]:
    """`trained` must be on the CPU."""
    model = trained.network.to(memory_format=torch.contiguous_format)

    def encode(x: Tensor) -> tuple[Tensor, Tensor]:
        posterior = model.encode(x)
        return posterior.mean, posterior.logvar

    z = trained.prior(5, seed=0)
    about = json.dumps(trained.header.model_dump(mode="json", include={"names", "dials", "preprocess"}))
    halves = {
        folder / ENCODER: (Half(model, encode), trained.decode(z).contiguous(), ["x", "mean", "logvar"]),
        folder / DECODER: (Half(model, lambda z: (model.decode(z),)), z, ["z", "x"]),
    }
    return {path: export_half(*half, about, path) for path, half in halves.items()}
