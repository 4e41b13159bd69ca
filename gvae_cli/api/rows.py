"""Edits the rows of a table of features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gvae_cli.api.changes import say_outside, say_unproven
from gvae_cli.api.indexes import aligned
from gvae_cli.api.inputs import FRAME, Examples, as_input, as_rows, files_among
from gvae_cli.core import Dial
from gvae_cli.core.dial import is_step
from gvae_cli.core.errors import UserError, aloud, choose
from gvae_cli.data.arrays import given_array, unscaled
from gvae_cli.data.features import as_frame, column_of, decimals_of, features_of, mask_of, vectors_for, with_spans
from gvae_cli.data.rewriting import NewCells, rewritten_frame
from gvae_cli.data.tables import Table
from gvae_cli.model.counterfactual import Start, counterfactual, wanted_latents
from gvae_cli.model.trained import Trained, Value, Values, listed
from gvae_cli.render.edit_table import Readings, fell_short

Labels = dict[Dial, np.ndarray]
"""A class's index or a value for each row, or NaN."""


def kept_values(trained: Trained, keep: Sequence[str], values: Values, columns: Sequence[str] = ()) -> Tensor | None:
    """Of the other `columns`, and of the dials that are not set, none ever changes."""
    if not keep:
        return None
    if trained.header.data.is_image:
        raise UserError("--keep holds a column of a table still, and this model takes images.")
    features = [each.name for each in features_of(trained.header.preprocess)]
    known = dict.fromkeys([*features, *columns, *(each.name for each in trained.dials)])
    names = [choose("column", name, known) for each in keep for name in ([each] if each in known else each.split(","))]
    if both := [dial.name for dial in map(trained.named_dial, values) if dial and dial.name in names]:
        raise UserError(f"'{both[0]}' can't be both set and kept.")
    return mask_of([name for name in names if name in features], trained.header.preprocess)


def edit_vectors(
    trained: Trained, x: Tensor, values: Values, kept: Tensor | None, rendered: bool, labels: Labels | None = None
) -> tuple[Tensor, Readings]:
    """An example's own class, if `labels` has it, counts for more than the model's reading."""
    start = replace(Start.of(trained, x), kept=kept)
    known = replace(start, z=start.z.clone())
    for dial, own in (pair for pair in (labels or {}).items() if pair[0].classes):
        misread = ~np.isnan(own) & (own != dial.read(start.z[:, dial.slots]).numpy())
        known.z[np.ix_(misread, dial.slots)] = torch.tensor(dial.levels)[own[misread].astype(int)]
    edited = counterfactual(trained, known, values, rendered).where(~x.isnan() & (True if kept is None else ~kept), x)
    wanted = wanted_latents(trained, known.z, values)
    return edited, Readings.of(trained, start, wanted.where(wanted != known.z, start.z), edited)


def own_labels(trained: Trained, table: Table, values: Values) -> Labels:
    """Of the attributes that are set, as far as the table has them."""
    found = {}
    for dial in filter(None, map(trained.named_dial, values)):
        if dial.attribute and dial.name in table.cells:
            column = column_of(table, dial.name, "names" if dial.classes else "continuous")
            found[dial] = (column.respelled(dial.classes).numbered(dial.classes) if dial.classes else column).values
    return found


def from_own_labels(trained: Trained, values: Values, labels: Labels) -> Values:
    """A row of 50 that is set to 60 takes a step of 10, whatever age the model reads in it."""

    def stepped(dial: Dial, value: Value | None, own: float) -> Any:
        if value is None or is_step(value) or np.isnan(own):
            return value
        step = dial.offset + dial.unit * dial.latents(value)[0] - own
        return f"+={step}" if abs(step) > 1e-6 * dial.unit else None

    found = dict(values)
    for name, value in values.items():
        if (dial := trained.named_dial(name)) in labels and dial and not dial.classes:
            each = for_each(value, len(labels[dial]))
            found[name] = [stepped(dial, *pair) for pair in zip(each, labels[dial], strict=True)]
    return found


def for_each(value: object, count: int) -> list[Value | None]:
    return listed(value) * (count // len(listed(value)))


def new_labels(trained: Trained, values: Values, labels: Labels, index: pd.Index) -> dict[str, NewCells]:
    """The cells of the attributes that are set. A step leaves a blank one blank."""
    found, answers = {}, {each.name: each.answers for each in trained.header.data.attributes}
    for name, value in values.items():
        if (dial := trained.named_dial(name)) is None or dial not in labels:
            continue
        given, own = pd.Series(for_each(value, len(index)), index, dtype=object), labels[dial]
        z = trained.set(torch.zeros(len(index), len(trained.names), dtype=torch.double), {name: value})
        wanted = dial.read(z[:, dial.slots]).numpy()
        if dial.classes:
            words = np.array(answers[dial.name] or dial.classes, object)[wanted]
            found[dial.name] = NewCells(pd.Series(words, index)[given.notna() & (wanted != own)])
        else:
            numbers = pd.Series(np.where(given.map(is_step), own + wanted - dial.offset, wanted), index)
            numbers = numbers[given.notna()].dropna().round(max(0, 4 - int(np.log10(dial.unit))))
            found[dial.name] = NewCells(numbers, decimals_of(np.append(numbers, own)))
    return found


def edit_rows(
    trained: Trained, table: Table, values: Values, keep: Sequence[str], rendered: bool
) -> tuple[Table, dict[str, NewCells], Readings]:
    """The table with its columns spelled as the model has them, its cells that change, and the model's readings."""
    preprocess = trained.header.preprocess
    table = table.spelled_as([*(each.name for each in preprocess.features), *(dial.name for dial in trained.dials)])
    x = given_array(vectors_for(table, preprocess), preprocess).x
    trained.set(torch.zeros(len(x), len(trained.names)), values)  # So that a wrong number of values is named.
    labels, kept = own_labels(trained, table, values), kept_values(trained, keep, values, list(table.cells))
    edited, readings = edit_vectors(trained, x, from_own_labels(trained, values, labels), kept, rendered, labels)
    stated = readings.before.clone()
    for dial, own in (pair for pair in labels.items() if not pair[0].classes):
        latents = torch.tensor((own - dial.offset) / dial.unit).float()
        stated[~latents.isnan(), dial.slots[0]] = latents[~latents.isnan()]
    readings = replace(readings, stated=stated, asked=trained.set(stated, values))
    frame, changed = as_frame(edited, preprocess).set_axis(table.cells.index), ~torch.isclose(edited, x, 0, 0, True)
    cells = {
        each.name: NewCells(frame[each.name][rows], None if each.classes else each.decimals)
        for each, span in with_spans(preprocess.features)
        if (rows := changed[:, span].any(1).numpy()).any()
    }
    return table, cells | new_labels(trained, values, labels, table.cells.index), readings


def edited_rows(
    trained: Trained, examples: Examples, values: Values, keep: Sequence[str], rendered: bool
) -> Tensor | pd.DataFrame:
    """Vectors come back as a tensor, and a table as a DataFrame."""
    preprocess = trained.header.preprocess
    if isinstance(examples, pd.DataFrame | pd.Series):
        values = {name: aligned(name, each, as_rows(examples).index) for name, each in values.items()}
    if preprocess.features and isinstance(examples, pd.DataFrame | pd.Series):
        table, cells, readings = edit_rows(trained, Table.of_frame(as_rows(examples), FRAME), values, keep, rendered)
        edited = rewritten_frame(as_rows(examples), table, cells)
    else:
        x, readings = edit_vectors(
            trained, as_input(examples, preprocess), values, kept_values(trained, keep, values), rendered
        )
        edited = as_frame(x, preprocess) if preprocess.features and files_among(examples) else unscaled(x, preprocess)
    say_unproven(trained, values)
    say_outside(trained, readings.stated, readings.asked)
    if short := fell_short(trained, readings).sum():
        aloud(f"{short:,} of {len(readings.before):,} edits fell short. `edit_files` lists them.")
    return edited
