"""Edits the rows of a table of features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gvae_cli.api.changes import say_outside
from gvae_cli.api.indexes import aligned
from gvae_cli.api.inputs import FRAME, Examples, as_input, as_rows, files_among
from gvae_cli.core import ExportedLatents
from gvae_cli.core.dial import is_step
from gvae_cli.core.errors import UserError, aloud, choose
from gvae_cli.data.arrays import given_array, unscaled
from gvae_cli.data.features import as_frame, column_of, decimals_of, features_of, mask_of, vectors_for, with_spans
from gvae_cli.data.rewriting import NewCells, rewritten_frame
from gvae_cli.data.tables import Table
from gvae_cli.model.counterfactual import Start, counterfactual, wanted_latents
from gvae_cli.model.trained import Trained, Values, listed
from gvae_cli.render.edit_table import Readings, fell_short


def kept_values(trained: Trained, keep: Sequence[str], values: Values, columns: Sequence[str] = ()) -> Tensor | None:
    """Of the other `columns`, and of the dials that are not set, none ever changes."""
    if not keep:
        return None
    if trained.header.data.is_image:
        raise UserError("--keep holds a column of a table still, and this model takes images.")
    features = [each.name for each in features_of(trained.header.preprocess)]
    names = [
        choose("column", name, dict.fromkeys([*features, *columns, *(each.name for each in trained.dials)]))
        for name in keep
    ]
    if both := [dial.name for dial in map(trained.named_dial, values) if dial and dial.name in names]:
        raise UserError(f"'{both[0]}' can't be both set and kept.")
    return mask_of([name for name in names if name in features], trained.header.preprocess)


def edit_vectors(
    trained: Trained, x: Tensor, values: Values, kept: Tensor | None, rendered: bool
) -> tuple[Tensor, Readings]:
    start = replace(Start.of(trained, x), kept=kept)
    edited = counterfactual(trained, start, values, rendered).where(~x.isnan() & (True if kept is None else ~kept), x)
    return edited, Readings.of(trained, start, wanted_latents(trained, start.z, values), edited)


def new_labels(trained: Trained, table: Table, values: Values, before: ExportedLatents) -> dict[str, NewCells]:
    """The columns of the attributes that are set. A step counts from the row's own label, where it has one."""
    found, attributes = {}, {each.name: each for each in trained.header.data.attributes}
    for name, value in values.items():
        if not ((dial := trained.named_dial(name)) and dial.attribute and dial.name in table.cells):
            continue
        given = pd.Series(listed(value) * (len(before) // len(listed(value))), table.cells.index, dtype=object)
        wanted = dial.read(trained.set(before, {name: value})[:, dial.slots].double()).numpy()
        if dial.classes:
            words = np.array(attributes[dial.name].answers or dial.classes, object)[wanted]
            found[dial.name] = NewCells(pd.Series(words, given.index)[given.notna()])
            continue
        own, read = column_of(table, dial.name, "continuous").values, dial.read(before[:, dial.slots].double()).numpy()
        numbers = pd.Series(np.where(given.map(is_step), own + wanted - read, wanted), given.index)[
            given.notna()
        ].dropna()
        numbers = numbers.round(max(0, 4 - int(np.log10(dial.unit))))
        found[dial.name] = NewCells(numbers, decimals_of(np.append(numbers, own)))
    return found


def edit_rows(
    trained: Trained, table: Table, values: Values, keep: Sequence[str], rendered: bool
) -> tuple[Table, dict[str, NewCells], Readings]:
    """The table with its columns spelled as the model has them, its cells that change, and the model's readings."""
    preprocess = trained.header.preprocess
    table = table.spelled_as([*(each.name for each in preprocess.features), *(dial.name for dial in trained.dials)])
    x = given_array(vectors_for(table, preprocess), preprocess).x
    edited, readings = edit_vectors(trained, x, values, kept_values(trained, keep, values, list(table.cells)), rendered)
    frame, changed = as_frame(edited, preprocess).set_axis(table.cells.index), ~torch.isclose(edited, x, 0, 0, True)
    cells = {
        each.name: NewCells(frame[each.name][rows], None if each.classes else each.decimals)
        for each, span in with_spans(preprocess.features)
        if (rows := changed[:, span].any(1).numpy()).any()
    }
    return table, cells | new_labels(trained, table, values, readings.before), readings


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
    say_outside(trained, readings.before, readings.wanted)
    if short := fell_short(trained, readings).sum():
        aloud(f"{short:,} of {len(readings.before):,} edits did not reach their value. `predict` shows which.")
    return edited
