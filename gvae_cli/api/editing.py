"""Edits files on disk."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from gvae_cli.api.inputs import as_input
from gvae_cli.api.model import Model
from gvae_cli.core import UserError
from gvae_cli.data.files import atomic
from gvae_cli.data.pixels import SUFFIXES
from gvae_cli.data.sources.folder import find_images
from gvae_cli.data.sources.numpy_files import load_arrays
from gvae_cli.engine.trained import Values
from gvae_cli.render import pictures


def destinations(sources: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Where each file goes: under its own name, and its own sub-folders if a folder was given."""
    found: dict[Path, Path] = {}
    for source in sources:
        if not source.is_dir() and source.suffix.lower() not in {*SUFFIXES, ".npy"}:
            raise UserError(f"{source} is not a folder, an image or an .npy file.")
        if source.is_dir() and out.resolve().is_relative_to(source.resolve()):
            raise UserError(f"--out {out} lies in {source}, where edits would mix with the originals. Choose another.")
        pairs = (
            [(out / name, source / name) for name in find_images(source)]
            if source.is_dir()
            else [(out / source.name, source)]
        )
        for target, original in pairs:
            if found.setdefault(target, original) != original:
                raise UserError(f"{found[target]} and {original} would both become {target}. Edit them apart.")
    pictures.require_new(list(found))
    return found


def edit_files(model: Model, sources: Sequence[Path], values: Values, out: Path) -> int:
    """Every file is read before any is written, so that a bad one leaves no half-done folder."""
    trained, files = model.trained, destinations(sources, out)
    trained.set(torch.zeros(1, len(model.names)), values)
    arrays = {
        target: next(iter(load_arrays(path).values()))
        for target, path in files.items()
        if path.suffix.lower() == ".npy"
    }
    edited = {target: model.edit(array, values).numpy() for target, array in arrays.items()}
    images = [target for target in files if target not in arrays]
    groups = [images[start : start + trained.chunk] for start in range(0, len(images), trained.chunk)]
    means = [trained.encode(as_input([files[target] for target in group], model.preprocess)).mean for group in groups]
    for group, z in zip(groups, means, strict=True):
        pictures.save_each(trained.decode(trained.set(z, values)), model.preprocess, group)
    for target, array in edited.items():
        given = arrays[target].shape
        if array.ndim == 4 and len(given) > 2 and given[-1] == 3:
            array = array.transpose(0, 2, 3, 1)
        with atomic(target) as temporary, temporary.open("wb") as file:
            np.save(file, array.reshape(given) if array.size == arrays[target].size else array)
    return len(files)
