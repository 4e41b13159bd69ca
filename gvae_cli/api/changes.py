"""What users ask an edit to do: values and steps, for all examples or from a table, and whether they are in range."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gvae_cli.core import ExportedLatents
from gvae_cli.core.errors import UserError, aloud, counted, some
from gvae_cli.data.config import DataConfig
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.features import column_of
from gvae_cli.data.joins import join, no_key, without_spare_rows
from gvae_cli.data.stores import ArrayStore
from gvae_cli.data.tables import Table
from gvae_cli.data.words import folded
from gvae_cli.model.trained import Trained, Values, listed
from gvae_cli.render.audit_text import verdicts
from gvae_cli.storage.runs import ending_of


def name_and_step(trained: Trained, name: str) -> tuple[str, str]:
    """`age+` and `age+=` are `age` and `+=`, unless that is a dial's whole name, as `CD4+` may be."""
    bare = name.strip().removesuffix("=").rstrip()
    is_name = bare.casefold() in {each.casefold() for each in (*trained.names, *(dial.name for dial in trained.dials))}
    return (name, "") if is_name or not bare.endswith(("+", "-")) else (bare[:-1].rstrip(), f"{bare[-1]}=")


def stepped(step: str, value: Any) -> Any:
    steps = [None if each is None else f"{step}{each}" for each in listed(value)]
    return pd.Series(steps, value.index) if isinstance(value, pd.Series) else steps


def spelled_out(trained: Trained, *given: Values) -> dict[str, Any]:
    """With each step in its value, so that `{"age+": 10}` is `{"age": "+=10"}`."""
    found, slots = {}, set[int]()
    features = {folded(each.name) for each in trained.header.preprocess.features}
    for typed, value in (pair for each in given for pair in each.items()):
        name, step = name_and_step(trained, typed) if isinstance(typed, str) else (typed, "")
        if folded(str(name)) in features:
            raise UserError(f"'{name}' is a feature, and not a dial. To give it one, train with it in --attrs.")
        if slots.intersection(own := trained.slots(name)):
            raise UserError(f"{name} is given twice. Keep one.")
        slots.update(own)
        found[name] = stepped(step, value) if step else value
    return found


def cells_as_values(trained: Trained, table: Table, column: str, name: str) -> list[Any]:
    """Numbers are read in the table's own convention."""
    dial, cells = trained.named_dial(name), table.cells[column].where(~table.missing(column), None)
    if (
        dial is None
        or dial.classes
        or cells.str.match("[+-]" if dial.is_never_negative and column == name else "[+-]=").any()
    ):
        return cells.tolist()
    found = column_of(table, column, "continuous")
    if found.in_other_unit_than(dial.suffix):
        raise UserError(f"{table.path} gives '{name}' in {found.unit}, but the model has it in {dial.suffix}.")
    return found.values.tolist()


def from_table(trained: Trained, table: Table, source: Path, ids: Sequence[str] | None, count: int) -> dict[str, Any]:
    """A value for each of the examples in `source`, from the columns named as dials. A blank sets nothing."""
    path, config = table.path, DataConfig(source=f"{source}/")
    data = Dataset(
        source.name, ArrayStore(np.empty((count, 0))), trained.header.preprocess, ids=ids, hashes=np.arange(count)
    )
    if (found := join(table, data, config, pd.Series(None, table.cells.index, dtype=object), training=False)) is None:
        raise no_key(table, data, config)
    rows = without_spare_rows(found, data).images
    if len(twice := rows[rows.duplicated()]):
        raise table.fault(twice.index[0], found.key or "", "an earlier row is for the same example. Keep one")
    dials = {folded(each.name): each.name for each in trained.settable_dials}
    asked = {column: name_and_step(trained, column)[0] for column in table.cells if column != found.key}
    if not (used := {column: name for column, name in asked.items() if folded(name) in dials}):
        raise UserError(f"No column of {path} is named as a dial is: {some(dials.values())}.")
    if unused := [column for column in asked if column not in used]:
        near = [name for each in unused for name in get_close_matches(folded(each), dials, 1, 0.85)]
        hint = f" Did you mean '{dials[near[0]]}'?" if near and dials[near[0]] not in used.values() else ""
        aloud(f"Leaving out {counted(len(unused), 'column')} of {path.name} with no dial: {some(unused, 6)}.{hint}")
    if len(rows) < count:
        aloud(f"{path.name} has no row for {counted(count - len(rows), 'example')}, and so sets nothing there.")
    values = pd.DataFrame(
        {key: cells_as_values(trained, table, key, name) for key, name in used.items()}, table.cells.index
    )
    return values.loc[rows.index].set_axis(rows.to_numpy()).reindex(range(count)).to_dict("list")


def for_rows(values: Mapping[str, Any], start: int, stop: int) -> dict[str, Any]:
    """The values of some of the examples."""
    return {name: own[start:stop] if len(own := listed(value)) > 1 else own for name, value in values.items()}


def say_unproven(trained: Trained, values: Values) -> None:
    """Of the dials that are set, those that failed their audit."""
    names = {dial.name for dial in map(trained.named_dial, values) if dial}
    for each in verdicts((ending_of(trained.path, trained.header) or {}).get("audit", {})):
        if each.dial in names and each.grade == "failed":
            aloud(f"The dial '{each.dial}' failed its audit. {each.reasons[0]}")


def say_outside(trained: Trained, before: ExportedLatents, wanted: ExportedLatents) -> None:
    for dial in trained.settable_dials:
        if dial.classes or dial.span is None:
            continue
        old, new, (low, high) = before[:, dial.slots[0]], wanted[:, dial.slots[0]], dial.span
        if len(outside := new[(new != old) & ((new < low - 1e-4) | (new > high + 1e-4))]):
            furthest = dial.describe(float(outside[(outside - (low + high) / 2).abs().argmax()]))
            which = (
                furthest
                if len(outside.unique()) == 1
                else f"as far as {furthest}, in {len(outside):,} of {len(new):,} examples"
            )
            aloud(
                f"'{dial.name}' is set to {which}. That is outside its training range, {dial.describe(low)} to "
                f"{dial.describe(high)}, and so is an extrapolation."
            )
