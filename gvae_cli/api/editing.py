"""Edits files on disk."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gvae_cli.api.changes import for_rows, from_table, say_outside, say_unproven, spelled_out
from gvae_cli.api.inputs import as_input
from gvae_cli.api.outputs import outputs_for
from gvae_cli.api.rows import edit_rows, edit_vectors, kept_values
from gvae_cli.core import UserError
from gvae_cli.data.arrays import as_batch, channels_first, in_units, laid_out_as, unscaled, value_range, whole_array
from gvae_cli.data.asides import read_features
from gvae_cli.data.ledger import written_by_gvae
from gvae_cli.data.originals import Original, read_original
from gvae_cli.data.pixels import Whole, model_input, range_of
from gvae_cli.data.progress import progress_bar
from gvae_cli.data.rasters import SUFFIXES
from gvae_cli.data.readers.feature_table import ids_in
from gvae_cli.data.readers.folder import find_images
from gvae_cli.data.readers.numpy_files import load_arrays
from gvae_cli.data.rewriting import rewrite
from gvae_cli.data.stacks import Stack
from gvae_cli.data.streams import spans, write_npy
from gvae_cli.data.tables import TABLES, Table
from gvae_cli.data.volumes import require_flat
from gvae_cli.model.counterfactual import Edit, Start, counterfactual, edited_together, edits_of, wanted_latents
from gvae_cli.model.trained import Trained, Values, listed
from gvae_cli.render import pictures
from gvae_cli.render.edit_table import Outcome, Readings, edit_table, with_earlier_rows
from gvae_cli.render.exports import write_csv

MOST_PIXELS, MOST_WRITERS = 2**25, 4
LISTING = "edits.csv"


@dataclass(frozen=True)
class Editing:
    """What to do to every file."""

    values: Values
    keep: Sequence[str] = ()
    rendered: bool = False


def has_rows(path: Path) -> bool:
    """Whether a file holds many examples."""
    return path.suffix.lower() in (".npy", *TABLES)


def destinations(given: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Where each file goes: under its own name, and its own sub-folders if a folder was given."""
    found: dict[Path, Path] = {}
    for source in given:
        if not (source.is_dir() or has_rows(source) or source.suffix.lower() in SUFFIXES):
            require_flat(source)
            kinds = ", ".join([*sorted(SUFFIXES), ".npy", *TABLES])
            raise UserError(f"{source} is not a folder, or a file of these kinds: {kinds}.")
        if source.name == LISTING:
            raise UserError(f"{LISTING} is the name of the table of readings. Rename {source}.")
        if source.is_dir() and out.resolve().is_relative_to(source.resolve()):
            raise UserError(f"--out {out} lies in {source}, where edits would mix with the originals. Choose another.")
        if source.is_dir() and all(map(has_rows, held := list(source.glob("[!.]*")))) and held:
            raise UserError(f"{source} holds arrays or tables, and no images. Name them, as in {held[0]}.")
        pairs = (
            [(out / name, source / name) for name in find_images(source)]
            if source.is_dir()
            else [(out / source.name, source)]
        )
        for target, original in pairs:
            if found.setdefault(target, original) != original:
                raise UserError(f"{found[target]} and {original} would both become {target}. Edit them apart.")
    return found


def write_renderings(trained: Trained, files: dict[Path, Path], values: Values) -> Readings:
    """`files` maps each image to write to its original."""
    preprocess = trained.header.preprocess
    start = Start.of(trained, as_input(list(files.values()), preprocess))
    pictures.save_each(rendering := counterfactual(trained, start, values, rendered=True), preprocess, list(files))
    return Readings.of(trained, start, trained.set(start.z, values), rendering)


def edited_batch(
    trained: Trained, batch: np.ndarray, between: tuple[Any, Any], job: Editing, name: str
) -> tuple[np.ndarray, Readings]:
    """Whole numbers stay so in images, but features become floats."""
    preprocess = trained.header.preprocess
    own, kept = whole_array(batch, between, preprocess, name), kept_values(trained, job.keep, job.values)
    if not trained.header.data.is_image:
        edited, readings = edit_vectors(trained, own.x, job.values, kept, job.rendered)
        return in_units(edited, own.x, batch.astype(np.result_type(batch, np.float32)), *between), readings
    start = Start.of(trained, own.seen(preprocess))
    if job.rendered:
        rendering = counterfactual(trained, start, job.values, rendered=True)
        readings = Readings.of(trained, start, trained.set(start.z, job.values), rendering)
        return unscaled(rendering, preprocess).numpy(), readings
    wanted = wanted_latents(trained, start.z, job.values)
    whole = replace(own, x=edited_together(trained, start, wanted, own))
    readings = Readings.of(trained, start, wanted, whole.seen(preprocess))
    return in_units(whole.x, own.x, channels_first(batch, "", preprocess.shape[0]), *between), readings


def write_array(trained: Trained, source: Path, target: Path, job: Editing) -> tuple[Sequence[object], Readings]:
    preprocess, (given,) = trained.header.preprocess, load_arrays(source).values()
    between = value_range(batch := as_batch(given, preprocess), preprocess, str(source))
    is_one, found = batch.ndim > given.ndim, Readings.room(trained, len(batch))

    def chunks() -> Iterator[np.ndarray]:
        for span in spans(len(batch), max(batch[0].size, trained.header.data.values)):
            own = replace(job, values=for_rows(job.values, span.start, span.stop))
            result, found[span] = edited_batch(trained, batch[span], between, own, str(source))
            yield laid_out_as(result, given if is_one else given[span])

    write_npy(target, chunks(), None if is_one else len(batch))
    return range(len(batch)), found


def write_table(trained: Trained, source: Path, target: Path, job: Editing) -> tuple[Sequence[object], Readings]:
    table, cells, readings = edit_rows(trained, read_features(source), job.values, job.keep, job.rendered)
    rewrite(table, cells, target)
    found = Readings.room(trained, len(table.cells))
    found[:] = readings
    return ids_in(table, trained.header.preprocess) or range(len(table.cells)), found


def pixels_in(original: Original | Stack) -> int:
    """Three channels count as one image."""
    channels, height, width = original.raster.values.shape
    return height * width * -(-channels // 3)


def write_images(trained: Trained, originals: list[Original | Stack], targets: list[Path], values: Values) -> Readings:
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

    room = MOST_PIXELS // MOST_WRITERS // max(pixels_in(each) for each in originals)
    with ThreadPoolExecutor(max(1, min(torch.get_num_threads(), MOST_WRITERS, room))) as pool:
        written = list(pool.map(write, range(len(x)), list(edits_of(trained, start, wanted))))
    return Readings.of(trained, start, wanted, torch.cat(written))


def first_originals(paths: Iterable[Path]) -> list[Original | Stack]:
    """So many of them, decoded, that memory does not follow their number."""
    found, pixels = [], 0
    for path in paths:
        found.append(read_original(path))
        if (pixels := pixels + pixels_in(found[-1])) > MOST_PIXELS:
            break
    return found


def write_edits(trained: Trained, files: dict[Path, Path], job: Editing, root: Path) -> tuple[list[str], Readings]:
    """`files` maps each file to write, under `root`, to its original. Gives each example's name and readings."""
    images = {target: source for target, source in files.items() if not has_rows(source)}
    names, found = [target.relative_to(root).as_posix() for target in images], Readings.room(trained, len(images))
    parts = [found]
    with progress_bar(len(files), "file") as bar:
        done, targets = 0, list(images)
        while done < len(targets):
            group = {target: images[target] for target in targets[done : done + trained.chunk]}
            if job.rendered:
                count = len(group)
                readings = write_renderings(trained, group, for_rows(job.values, done, done + count))
            else:
                count = len(originals := first_originals(group.values()))
                readings = write_images(trained, originals, list(group), for_rows(job.values, done, done + count))
            found[done : done + count] = readings
            done += count
            bar.update(count)
        for target in (each for each in files if each not in images):
            write = write_array if target.suffix.lower() == ".npy" else write_table
            rows, readings = write(trained, files[target], target, job)
            parts.append(readings)
            names += [f"{target.relative_to(root).as_posix()}[{row}]" for row in rows]
            bar.update()
    return names, Readings.joined(parts)


def all_values(trained: Trained, values: Values, table: Table | None, files: dict[Path, Path], out: Path) -> Values:
    """With those of the `table`, and checked before any file is edited."""
    values, preprocess, count = spelled_out(trained, values), trained.header.preprocess, 1
    if table or any(len(listed(each)) > 1 for each in values.values()):
        (target, source), ids = next(iter(files.items())), None
        if not any(map(has_rows, files)):
            source = source.parents[len(target.relative_to(out).parts) - 1]
            ids, count = [each.relative_to(out).as_posix() for each in files], len(files)
        elif len(files) > 1:
            raise UserError(
                "A value for each example, as --values gives, goes with image files alone, or with one array or table. "
                f"Edit {next(filter(has_rows, files.values()))} apart."
            )
        elif source.suffix.lower() == ".npy":
            count = len(as_batch(load_arrays(source)[source.stem], preprocess))
        else:
            ids, count = ids_in(rows := read_features(source), preprocess), len(rows.cells)
        values = spelled_out(trained, values, from_table(trained, table, source, ids, count) if table else {})
    trained.set(torch.zeros(count, len(trained.names)), values)
    return values


def edit_files(
    trained: Trained, given: Sequence[Path], job: Editing, out: Path, table: Table | None = None, force: bool = False
) -> Outcome:
    """The edits are made aside and then moved into place, so that a bad file leaves no half-done folder.

    `table` has values for each example.
    """
    files, listing = destinations(given, out), out / LISTING
    job = replace(job, values=all_values(trained, job.values, table, files, out))
    if trained.header.data.is_image:
        kept_values(trained, job.keep, job.values)
    nearest = next(folder for folder in (out, *out.resolve().parents) if folder.is_dir())
    extended = bool(written_by_gvae([listing]))
    outputs = outputs_for(trained, [*files.values(), table.path if table else None], force)
    with (
        outputs.writing(out, [*files, *[listing] * (extended or not job.rendered)]),
        TemporaryDirectory(prefix=".gvae-", dir=nearest) as aside,
    ):
        staged = {target: Path(aside, target.relative_to(out)) for target in files}
        names, readings = write_edits(trained, {staged[each]: files[each] for each in files}, job, Path(aside))
        asked = {dial.name: listed(value) for name, value in job.values.items() if (dial := trained.named_dial(name))}
        rows = None if job.rendered else edit_table(trained, names, readings, asked)
        for target, path in staged.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, target)
        if extended:
            write_csv(listing, [with_earlier_rows(listing, [each.relative_to(out).as_posix() for each in files], rows)])
        elif rows is not None:
            write_csv(listing, [rows])
    say_unproven(trained, job.values)
    say_outside(trained, readings.stated, readings.asked)
    if rows is None:
        return Outcome(len(files), out)
    return Outcome(len(files), out, rows["result"].value_counts().to_dict(), listing)
