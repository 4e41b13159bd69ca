"""What a model reads in each example, as a table, by its dials."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from gvae_cli.api.datasets import rows_for
from gvae_cli.api.given import as_files
from gvae_cli.api.inputs import FRAME, Examples, as_input, as_rows, files_among
from gvae_cli.core import ExportedLatents
from gvae_cli.core.errors import UserError, aloud, some
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.rasters import SUFFIXES
from gvae_cli.data.readers.feature_table import ids_in
from gvae_cli.data.streams import spans
from gvae_cli.data.tables import TABLES, Table
from gvae_cli.evaluation.verdicts import READING, reads, skill
from gvae_cli.model.trained import Trained
from gvae_cli.storage.examples import read_record
from gvae_cli.storage.runs import ending_of


def require_dials(trained: Trained) -> None:
    if not trained.settable_dials:
        raise UserError(
            "This model has no dial to read. `gvae encode` gives its latents, and `gvae fewshot` its classes."
        )


def typed(classes: Sequence[str]) -> np.ndarray:
    """Classes as pandas would read them from a file, so that they can be compared with the labels."""
    if [each.casefold() for each in classes] == ["false", "true"]:
        return np.array([False, True])
    is_codes = all(each.removeprefix("-").isdecimal() and each == str(int(each)) and len(each) < 19 for each in classes)
    return np.array(classes).astype(int) if is_codes else np.array(classes, object)


def say_poor_readings(trained: Trained) -> None:
    for name, dial in (ending_of(trained.path, trained.header) or {}).get("audit", {}).get("dials", {}).items():
        if (found := skill(dial.get("own_slots", {}))) and found.value < READING.good:
            aloud(f"The model often misreads '{name}'. On held-out examples it has {reads(dial['own_slots'])}.")


def predictions(trained: Trained, ids: Sequence[object], z: ExportedLatents) -> pd.DataFrame:
    """`id`, a column for each dial, and then one for each class's probability."""
    say_poor_readings(trained)
    answers = {each.name: each.answers for each in trained.header.data.attributes}
    said, shares = [pd.Series(ids, name="id")], list[pd.Series]()
    for dial in trained.settable_dials:
        slots, classes = z[:, dial.slots].double(), answers.get(dial.name) or dial.classes
        read = dial.read(slots).numpy()
        if dial.odds:
            read = (own := dial.probabilities(slots).numpy()).argmax(1)
            shares += [
                pd.Series(each.round(6), name=f"{dial.name}_prob_{name}")
                for name, each in zip(classes, own.T, strict=True)
            ]
        said.append(
            pd.Series(typed(classes)[read] if classes else [float(f"{each:.6g}") for each in read], name=dial.name)
        )
    if names := [dial.name for dial in trained.settable_dials if dial.classes and not dial.odds]:
        why = "calibrated them on no validation examples" if trained.header.finished else "is unfinished"
        aloud(f"There are no probabilities for {some(names)}, as the model's run {why}.")
    if names := [dial.name for dial in trained.dials if dial.attribute and dial.kind == "embedding"]:
        aloud(
            f"Leaving out {some(names)}, whose classes share a block of latents. `gvae fewshot --support` reads those."
        )
    return pd.concat([*said, *shares], axis=1)


def say_trained_on(trained: Trained, data: Dataset, rows: np.ndarray) -> None:
    if record := read_record(trained.path, trained.header):
        met = np.union1d(record.hashes[record.splits["train"]], record.earlier.hashes)
        if count := int(np.isin(data.hashes[rows], met).sum()):
            aloud(f"The model was trained on {count:,} of these {len(rows):,}, and so reads those too well.")


def is_data_set(examples: object) -> bool:
    """Whether it is what `--data` names, or a torch Dataset, and not one example or a batch."""
    if isinstance(examples, str | Path):
        suffix = (path := Path(examples).expanduser()).suffix.lower()
        return suffix in (".zip", ".npy", ".npz", *TABLES) if path.is_file() else suffix not in SUFFIXES
    return isinstance(examples, torch.utils.data.Dataset)


def encoded(
    trained: Trained, examples: Examples | None, labels: object = None, split: str = "all", most: int | None = None
) -> tuple[Sequence[object], np.ndarray, ExportedLatents]:
    """Each example's id, its place among those that were given, and its latents, or the first `most` of them."""
    preprocess = trained.header.preprocess

    def means(chunks: Iterable[torch.Tensor]) -> ExportedLatents:
        return torch.cat([each.mean[:, :most].clone() for each in trained.encodings(chunks)])

    if examples is None or is_data_set(examples) or split != "all":
        with as_files(examples, labels) as given:
            data, rows = rows_for(trained, given.source, given.labels, split)
        say_trained_on(trained, data, rows)
        return rows.tolist() if data.ids is None else data.ids_of(rows), rows, means(data.chunks(rows))
    parts: list[Examples] = [examples]
    if isinstance(examples, list | tuple) and examples:
        parts = [examples[span] for span in spans(len(examples), 1, trained.chunk)]
    rows = np.arange(len(z := means(x for part in parts for x in as_input(part, preprocess).split(trained.chunk))))
    if isinstance(examples, pd.DataFrame | pd.Series):
        frame = as_rows(examples)
        own = preprocess.features and ids_in(Table.of_frame(frame, FRAME), preprocess)
        return own or frame.index.tolist(), rows, z
    return list(map(str, files)) if len(files := files_among(examples)) == len(z) else rows.tolist(), rows, z
