"""Edits files on disk."""

import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from tqdm import tqdm

from gvae_cli.api.model import Model
from gvae_cli.api.outputs import outputs_for
from gvae_cli.core import UserError
from gvae_cli.data.arrays import as_batch, channels_first, in_units, laid_out_as, unscaled, value_range, whole_array
from gvae_cli.data.files import atomic
from gvae_cli.data.ledger import written_by_gvae
from gvae_cli.data.originals import Original
from gvae_cli.data.pixels import Whole, model_input, range_of
from gvae_cli.data.rasters import SUFFIXES
from gvae_cli.data.readers.folder import find_images
from gvae_cli.data.readers.numpy_files import load_arrays
from gvae_cli.model.counterfactual import Edit, Start, counterfactual, edited_whole, edits_of, wanted_latents
from gvae_cli.model.trained import Trained, Values
from gvae_cli.render import pictures
from gvae_cli.render.edit_table import Outcome, Readings, edit_table, with_earlier_rows
from gvae_cli.render.exports import write_csv

MOST_PIXELS, MOST_WRITERS = 2**25, 4


def is_array(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def save_array(path: Path, array: np.ndarray) -> None:
    with atomic(path) as temporary, temporary.open("wb") as file:
        np.save(file, array)


def destinations(given: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Where each file goes: under its own name, and its own sub-folders if a folder was given."""
    found: dict[Path, Path] = {}
    for source in given:
        if not source.is_dir() and source.suffix.lower() not in {*SUFFIXES, ".npy"}:
            raise UserError(
                f"{source} is not a folder, an .npy file, or an image of these kinds: {', '.join(sorted(SUFFIXES))}."
            )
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
    return found


def write_renderings(model: Model, files: dict[Path, Path], values: Values) -> None:
    """`files` maps each file to write to its original."""
    trained, images = model.trained, []
    for target, original in files.items():
        if is_array(original):
            (given,) = load_arrays(original).values()
            rendering = counterfactual(trained, model.start(given), values, rendered=True)
            save_array(target, laid_out_as(unscaled(rendering, model.preprocess).numpy(), given))
        else:
            images.append(target)
    for first in range(0, len(images), trained.chunk):
        group = images[first : first + trained.chunk]
        edited = counterfactual(trained, model.start([files[target] for target in group]), values, rendered=True)
        pictures.save_each(edited, model.preprocess, group)


def write_array(trained: Trained, source: Path, target: Path, values: Values) -> Readings:
    """Whole numbers stay so in images, but features become floats."""
    preprocess, (given,) = trained.header.preprocess, load_arrays(source).values()
    between = value_range(batch := as_batch(given, preprocess), preprocess, str(source))
    own = whole_array(batch, between, preprocess, str(source))
    start = Start.of(trained, own.seen(preprocess))
    wanted = wanted_latents(trained, start.z, values)
    edited = replace(own, x=torch.cat(edited_whole(trained, start, wanted, [own])))
    numbers = (
        channels_first(batch, "") if trained.header.data.is_image else batch.astype(np.result_type(batch, np.float32))
    )
    save_array(target, laid_out_as(in_units(edited.x, own.x, numbers, *between), given))
    return Readings.of(trained, start, wanted, edited.seen(preprocess))


def write_images(trained: Trained, originals: list[Original], targets: list[Path], values: Values) -> Readings:
    """A file that needs no change is copied."""
    preprocess = trained.header.preprocess
    ranges = [range_of(each.raster, preprocess, str(each.path)) for each in originals]
    x = torch.stack(
        [model_input(each.raster, own, preprocess, str(each.path)) for each, own in zip(originals, ranges, strict=True)]
    )
    start = Start.of(trained, x)
    wanted = wanted_latents(trained, start.z, values)

    def write(row: int, edit: Edit) -> Tensor:
        targets[row].parent.mkdir(parents=True, exist_ok=True)
        if wanted[row].equal(start.z[row]):
            shutil.copyfile(originals[row].path, targets[row])
            return x[row : row + 1]
        edited = originals[row].write(
            targets[row],
            lambda image: edit.on_whole(Whole(image, preprocess.crop), preprocess.invert),
            lambda image: edit.moved(image, preprocess.crop),
            ranges[row],
        )
        return Whole(edited, preprocess.crop).seen(preprocess)

    room = MOST_PIXELS // MOST_WRITERS // max(each.image.width * each.image.height for each in originals)
    with ThreadPoolExecutor(max(1, min(torch.get_num_threads(), MOST_WRITERS, room))) as pool:
        written = list(pool.map(write, range(len(x)), list(edits_of(trained, start, wanted))))
    return Readings.of(trained, start, wanted, torch.cat(written))


def groups_of(files: dict[Path, Path], most: int) -> Iterator[dict[Path, Original]]:
    """Each target with its original, decoded, so many at a time that memory does not follow their number."""
    group: dict[Path, Original] = {}
    for target, source in files.items():
        group[target] = Original.read(source)
        if len(group) == most or sum(each.image.width * each.image.height for each in group.values()) > MOST_PIXELS:
            yield group
            group = {}
    if group:
        yield group


def write_edits(trained: Trained, files: dict[Path, Path], values: Values, root: Path) -> pd.DataFrame:
    """`files` maps each file to write, under `root`, to its original. Gives the table of readings."""
    tables, images = [], {target: source for target, source in files.items() if not is_array(source)}
    with tqdm(total=len(files), unit="file", leave=False, disable=None) as bar:
        for group in groups_of(images, trained.chunk):
            readings = write_images(trained, list(group.values()), list(group), values)
            tables.append(edit_table(trained, [each.relative_to(root).as_posix() for each in group], readings))
            bar.update(len(group))
        for target in (each for each in files if each not in images):
            readings, name = write_array(trained, files[target], target, values), target.relative_to(root).as_posix()
            tables.append(edit_table(trained, [f"{name}[{row}]" for row in range(len(readings.before))], readings))
            bar.update()
    return pd.concat(tables)


def edit_files(
    model: Model, given: Sequence[Path], values: Values, out: Path, rendered: bool = False, force: bool = False
) -> Outcome:
    """The edits are made aside and then moved into place, so that a bad file leaves no half-done folder."""
    files, table, listing = destinations(given, out), None, out / "edits.csv"
    model.trained.set(torch.zeros(1, len(model.names)), values)
    nearest = next(folder for folder in (out, *out.resolve().parents) if folder.is_dir())
    extended = bool(written_by_gvae([listing]))
    with (
        outputs_for(model.trained, list(files.values()), force).writing(
            out, [*files, *[listing] * (extended or not rendered)]
        ),
        TemporaryDirectory(prefix=".gvae-", dir=nearest) as aside,
    ):
        staged = {target: Path(aside, target.relative_to(out)) for target in files}
        sources = {staged[target]: original for target, original in files.items()}
        if rendered:
            write_renderings(model, sources, values)
        else:
            table = write_edits(model.trained, sources, values, Path(aside))
        for target, path in staged.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, target)
        if extended:
            write_csv(listing, with_earlier_rows(listing, [each.relative_to(out).as_posix() for each in files], table))
        elif table is not None:
            write_csv(listing, table)
    if table is None:
        return Outcome(len(files), out)
    return Outcome(len(files), out, table["result"].value_counts().to_dict(), listing)
