"""Files, PIL images, arrays and tensors → the model's input."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gvae_cli.data.arrays import from_array
from gvae_cli.data.config import Preprocess
from gvae_cli.data.dataset import unit_range
from gvae_cli.data.pixels import prepare, read_image, to_array

Example = str | Path | Image.Image | np.ndarray | Tensor
Examples = Example | Sequence[Example]


def as_input(examples: Examples, preprocess: Preprocess) -> Tensor:
    """One example or many → [N, *shape] in 0..1."""
    if isinstance(examples, Tensor):
        examples = (
            examples.detach().cpu().to(examples.dtype if examples.dtype != torch.bfloat16 else torch.float32).numpy()
        )
    if isinstance(examples, np.ndarray):
        return from_array(examples, preprocess)
    if isinstance(examples, str | Path):
        return unit_range(prepare(read_image(Path(examples)), preprocess))[None]
    if isinstance(examples, Image.Image):
        return unit_range(prepare(to_array(examples), preprocess))[None]
    return torch.cat([as_input(each, preprocess) for each in examples])
