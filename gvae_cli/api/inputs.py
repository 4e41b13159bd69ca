"""Files, PIL images, arrays and tensors → the model's input."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gvae_cli.core import UserError
from gvae_cli.data.arrays import as_batch, scaled, whole_array
from gvae_cli.data.config import Preprocess
from gvae_cli.data.dataset import unit_range
from gvae_cli.data.pixels import Whole, from_pixels, prepare, read_image, to_array

Example = str | Path | Image.Image | np.ndarray | Tensor
Examples = Example | Sequence[Example]


def unpacked(examples: Examples) -> Iterator[tuple[np.ndarray, str | None]]:
    """Each image's pixels with its name, and each array with none."""
    if isinstance(examples, Tensor):
        examples = (
            examples.detach().cpu().to(examples.dtype if examples.dtype != torch.bfloat16 else torch.float32).numpy()
        )
    if isinstance(examples, np.ndarray):
        yield examples, None
    elif isinstance(examples, Image.Image):
        yield to_array(examples), "The image"
    elif isinstance(examples, str | Path):
        yield read_image(Path(examples)), str(examples)
    elif listed := list(examples):
        for each in listed:
            yield from unpacked(each)
    else:
        raise UserError("No example was given.")


def as_input(examples: Examples, preprocess: Preprocess) -> Tensor:
    """One example or many → [N, *shape] in 0..1."""
    return torch.cat(
        [
            unit_range(prepare(array, preprocess, name))[None]
            if name
            else scaled(as_batch(array, preprocess), preprocess, "The array")
            for array, name in unpacked(examples)
        ]
    )


def to_edit(examples: Examples, preprocess: Preprocess) -> list[tuple[Tensor, Whole]]:
    """Each image or array: as the model's input, and at its own size."""

    def from_array(array: np.ndarray) -> tuple[Tensor, Whole]:
        own = whole_array(as_batch(array, preprocess), preprocess, "The array")
        return own.seen(preprocess), own

    return [from_pixels(array, preprocess, name) if name else from_array(array) for array, name in unpacked(examples)]
