"""Files, PIL images, arrays and tensors → the model's input."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gvae_cli.core import UserError
from gvae_cli.data.arrays import given_array
from gvae_cli.data.config import Preprocess
from gvae_cli.data.pixels import Whole, from_pixels, model_input, range_of
from gvae_cli.data.rasters import Raster, from_pillow, read_image

Example = str | Path | Image.Image | np.ndarray | Tensor
Examples = Example | Sequence[Example]


def unpacked(examples: Examples) -> Iterator[tuple[Raster, str] | np.ndarray]:
    """Each image's pixels with its name, and each array as it is."""
    if isinstance(examples, Tensor):
        examples = (
            examples.detach().cpu().to(examples.dtype if examples.dtype != torch.bfloat16 else torch.float32).numpy()
        )
    if isinstance(examples, np.ndarray):
        yield examples
    elif isinstance(examples, Image.Image):
        yield from_pillow(examples), "The image"
    elif isinstance(examples, str | Path):
        yield read_image(Path(examples).expanduser()), str(examples)
    elif listed := list(examples):
        for each in listed:
            yield from unpacked(each)
    else:
        raise UserError("No example was given.")


def as_input(examples: Examples, preprocess: Preprocess) -> Tensor:
    """One example or many → [N, *shape] in 0..1."""

    def from_image(raster: Raster, name: str) -> Tensor:
        return model_input(raster, range_of(raster, preprocess, name), preprocess, name)[None]

    given = unpacked(examples)
    return torch.cat(
        [
            from_image(*each) if isinstance(each, tuple) else given_array(each, preprocess).seen(preprocess)
            for each in given
        ]
    )


def to_edit(examples: Examples, preprocess: Preprocess) -> list[tuple[Tensor, Whole]]:
    """Each image or array: as the model's input, and at its own size."""

    def from_array(array: np.ndarray) -> tuple[Tensor, Whole]:
        own = given_array(array, preprocess)
        return own.seen(preprocess), own

    given = unpacked(examples)
    return [
        from_pixels(each[0], preprocess, each[1]) if isinstance(each, tuple) else from_array(each) for each in given
    ]


def files_among(examples: Examples | None) -> list[str | Path]:
    listed = examples if isinstance(examples, list | tuple) else [examples]
    return [each for each in listed if isinstance(each, str | Path)]
