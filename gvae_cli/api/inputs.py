"""Files, PIL images, arrays and tensors → the model's input."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gvae_cli.core import UserError
from gvae_cli.data.arrays import as_batch, whole_array
from gvae_cli.data.config import Preprocess
from gvae_cli.data.pixels import Whole, from_pixels, read_image, to_array

Example = str | Path | Image.Image | np.ndarray | Tensor
Examples = Example | Sequence[Example]


def decoded(examples: Examples, preprocess: Preprocess, to_edit: bool = False) -> Iterator[tuple[Tensor, Whole]]:
    """Each file, image or array: as the model's input, [N, *shape] in 0..1, and at its own size."""
    if isinstance(examples, Tensor):
        examples = (
            examples.detach().cpu().to(examples.dtype if examples.dtype != torch.bfloat16 else torch.float32).numpy()
        )
    if isinstance(examples, np.ndarray):
        own = whole_array(as_batch(examples, preprocess), preprocess, "The array")
        yield own.seen(preprocess), own
    elif isinstance(examples, Image.Image):
        yield from_pixels(to_array(examples), preprocess, "The image", to_edit)
    elif isinstance(examples, str | Path):
        yield from_pixels(read_image(Path(examples)), preprocess, str(examples), to_edit)
    elif not len(examples):
        raise UserError("No example was given.")
    else:
        for each in examples:
            yield from decoded(each, preprocess, to_edit)


def as_input(examples: Examples, preprocess: Preprocess) -> Tensor:
    """One example or many → [N, *shape] in 0..1."""
    return torch.cat([x for x, _ in decoded(examples, preprocess)])
