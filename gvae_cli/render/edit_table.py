"""What `edit` says of its files: the model's readings before and after, and which edits fell short."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gvae_cli.core import Dial, ExportedLatents
from gvae_cli.core.gaps import squared_errors
from gvae_cli.model.counterfactual import Start
from gvae_cli.model.editing.strength import aims_between
from gvae_cli.model.trained import Trained
from gvae_cli.text import inert_path, inert_text

EDITED, UNCHANGED, SHORT = "edited", "unchanged", "not reached"


@dataclass(frozen=True)
class Readings:
    """Of N examples, each [N, D]. `after` is encoded from the edited example."""

    before: ExportedLatents
    wanted: ExportedLatents
    after: ExportedLatents
    change: Tensor
    """[N]: the root mean square difference from the original, as the model sees both."""
    stated: ExportedLatents
    asked: ExportedLatents
    """As `before` and `wanted`, but by a table's own labels, where it has them."""
    unchanged: Tensor
    """[N]: whether it had all that was wanted already."""

    @classmethod
    def of(cls, trained: Trained, start: Start, wanted: ExportedLatents, edited: Tensor) -> "Readings":
        assert start.x is not None
        after, change = trained.encode(edited).mean, squared_errors(edited, start.x).sqrt()
        return cls(start.z, wanted, after, change, start.z, wanted, (wanted == start.z).all(1))

    @classmethod
    def room(cls, trained: Trained, count: int) -> "Readings":
        """To be filled a chunk at a time, and without the unguided latents, which no table shows.

        Small tensors kept from every chunk would stop the heap from reusing the large ones' memory.
        """
        before, wanted, after, stated, asked = torch.zeros(5, count, trained.guided)
        return cls(before, wanted, after, torch.zeros(count), stated, asked, torch.zeros(count, dtype=torch.bool))

    def __setitem__(self, rows: slice, part: "Readings") -> None:
        for room, each in zip(vars(self).values(), vars(part).values(), strict=True):
            room[rows] = each[:, : room.shape[1]] if each.dim() > 1 else each

    @classmethod
    def joined(cls, parts: Sequence["Readings"]) -> "Readings":
        return cls(*map(torch.cat, zip(*(vars(each).values() for each in parts), strict=True)))


@dataclass(frozen=True)
class Outcome:
    files: int
    folder: Path
    results: dict[str, int] = field(default_factory=dict)
    """How many examples had each result. Renderings have none, and no table."""
    table: Path | None = None

    def __repr__(self) -> str:
        return "\n".join(summary(self))


def in_own_units(dial: Dial, z: Tensor) -> list[str] | list[float]:
    read = dial.read(z[:, dial.slots]).tolist()
    return (
        [inert_text(dial.classes[index]) for index in read] if dial.classes else [float(f"{each:.6g}") for each in read]
    )


def fell_short(trained: Trained, readings: Readings) -> np.ndarray:
    """[N]. Only attributes can, as a pose is set by an exact warp."""
    short = np.zeros(len(readings.before), bool)
    for aim in aims_between(trained.settable_dials, readings.before, readings.wanted)[0]:
        short |= ((aim.before != aim.after).any(1) & ~aim.is_reached(aim.of(readings.after))).numpy()
    return short


def edit_table(
    trained: Trained, names: Sequence[str], readings: Readings, asked: Mapping[str, Sequence[object]]
) -> pd.DataFrame:
    """A row for each example. Every dial is read, so that side effects show.

    `asked` has the values of those that were set: one for all, or one for each, with None where there was none.
    """
    short, columns = fell_short(trained, readings), dict[str, pd.Series]()
    for dial in trained.settable_dials:
        moments = {"before": pd.Series(in_own_units(dial, readings.before))}
        if dial.name in asked:
            given = np.resize([each is not None for each in asked[dial.name]], len(names))
            moments["wanted"] = pd.Series(in_own_units(dial, readings.wanted)).where(given)
        moments["after"] = pd.Series(in_own_units(dial, readings.after))
        columns |= {inert_text(f"{dial.name}_{moment}"): values for moment, values in moments.items()}
    result = np.where(short, SHORT, np.where(readings.unchanged, UNCHANGED, EDITED))
    return pd.DataFrame(
        {"file": [inert_path(name) for name in names], "result": result}
        | columns
        | {"change": readings.change.double().round(decimals=3).numpy()}
    )


def with_earlier_rows(path: Path, replaced: Sequence[str], table: pd.DataFrame | None) -> pd.DataFrame:
    """The rows of an earlier table for the files that are still as it says, and then the new ones."""
    earlier = pd.read_csv(path, dtype=str, keep_default_na=False, encoding_errors="surrogateescape")
    files = earlier["file"].str.replace(r"(?s)(\.\w+)\[.*\]$", r"\1", regex=True)
    kept = earlier[~files.isin(list(map(inert_path, replaced)))]
    both = table if kept.empty and table is not None else pd.concat([kept, table])
    return both[sorted(both, key=lambda name: name == "change")]


def summary(outcome: Outcome) -> Iterator[str]:
    yield f"Wrote {outcome.files:,} {'file' if outcome.files == 1 else 'files'} to {outcome.folder}"
    if outcome.table is not None:
        edited, unchanged, short = (outcome.results.get(result, 0) for result in (EDITED, UNCHANGED, SHORT))
        yield f"Edited: {edited:,}. Needed no change: {unchanged:,}. Did not reach the value: {short:,}."
        yield f"The model's readings before and after: {outcome.table}"
