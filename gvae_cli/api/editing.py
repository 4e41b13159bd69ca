"""Edits files on disk."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from gvae_cli.api.model import Model
from gvae_cli.core import UserError
from gvae_cli.data.arrays import laid_out_as
from gvae_cli.data.files import atomic
from gvae_cli.data.pixels import SUFFIXES
from gvae_cli.data.readers.folder import find_images
from gvae_cli.data.readers.numpy_files import load_arrays
from gvae_cli.model.counterfactual import counterfactual
from gvae_cli.model.trained import Values
from gvae_cli.render import pictures


def destinations(given: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Where each file goes: under its own name, and its own sub-folders if a folder was given."""
    found: dict[Path, Path] = {}
    for source in given:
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


def write_edits(model: Model, files: dict[Path, Path], values: Values) -> None:
    """`files` maps each file to write to its original."""
    trained, images = model.trained, []
    for target, original in files.items():
        if original.suffix.lower() == ".npy":
            (given,) = load_arrays(original).values()
            with atomic(target) as temporary, temporary.open("wb") as file:
                np.save(file, laid_out_as(model.edit(given, values).numpy(), given))
        else:
            images.append(target)
    for first in range(0, len(images), trained.chunk):
        group = images[first : first + trained.chunk]
        edited = counterfactual(trained, model.start([files[target] for target in group]), values)
        pictures.save_each(edited, model.preprocess, group)


def edit_files(model: Model, given: Sequence[Path], values: Values, out: Path) -> int:
    """The edits are made aside and then moved into place, so that a bad file leaves no half-done folder."""
    files = destinations(given, out)
    model.trained.set(torch.zeros(1, len(model.names)), values)
    nearest = next(folder for folder in (out, *out.resolve().parents) if folder.is_dir())
    with TemporaryDirectory(prefix=".gvae-", dir=nearest) as aside:
        staged = {target: Path(aside, target.relative_to(out)) for target in files}
        write_edits(model, {staged[target]: original for target, original in files.items()}, values)
        for target, path in staged.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, target)
    return len(files)
