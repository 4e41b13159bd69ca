"""Reads data the way that a trained model needs it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gvae_cli.config.plan import located
from gvae_cli.core import Attribute
from gvae_cli.core.errors import UserError, aloud, choose, counted, some
from gvae_cli.data import overlap
from gvae_cli.data.column import Column
from gvae_cli.data.config import NAMED, DataConfig
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.load import load_data, read_examples, with_labels
from gvae_cli.data.metadata import metadata_in
from gvae_cli.data.splits import with_splits
from gvae_cli.data.tables import read_table
from gvae_cli.data.words import folded
from gvae_cli.model.trained import Trained
from gvae_cli.storage.examples import as_recorded, has_own_examples, has_own_split, read_record
from gvae_cli.storage.runs import local_data

Tables = str | Path | Sequence[str | Path] | None
UNCHECKED = (
    "Whether the model was trained on these images can't be checked without its run folder, "
    "so scores on them may be too good."
)


def own_config(trained: Trained) -> DataConfig | None:
    return local_data(trained.path, trained.header)


def dial_attributes(trained: Trained) -> list[Attribute]:
    names = {dial.name for dial in trained.settable_dials if dial.attribute}
    return [each for each in trained.header.data.attributes if each.name in names]


def metadata_of(folder: Path, known: Sequence[Attribute]) -> tuple[str, ...]:
    """The tables that lie in a folder, if they label one of the model's attributes."""
    tables, names = metadata_in(folder), {folded(each.name) for each in known}
    return (
        tuple(tables) if any(names.intersection(map(folded, read_table(Path(each)).cells)) for each in tables) else ()
    )


def rebuilt(trained: Trained, examples: Dataset, config: DataConfig) -> Dataset | None:
    """For want of a record: the training data, split again, if these are exactly its examples."""
    if not has_own_examples(trained.header, examples):
        return None
    if config.labels or not (config.group and trained.config.data.labels):
        data = with_splits(with_labels(examples, config, dial_attributes(trained)), config)
        if has_own_split(trained.header, data):
            return data
    needs = (
        "its table of labels, with --labels" if trained.config.data.labels and not config.labels else "its run folder"
    )
    raise UserError(
        f"'{examples.name}' is what the model was trained on, but its split is lost: that rests on the names of files, "
        f"subjects and classes. Give {needs}, or restore those names."
    )


def record_for(trained: Trained, examples: Dataset, config: DataConfig) -> Dataset | None:
    """What the model was trained on: as its run folder records, or else from the data itself."""
    if record := read_record(trained.path, trained.header):
        return record
    own = own_config(trained)
    tables = config.labels or tuple(path for path in (own.labels if own else ()) if Path(path).is_file())
    if record := rebuilt(trained, examples, config.model_copy(update={"labels": tables})):
        return record
    if own is None or own.source in NAMED or not all(Path(path).exists() for path in (own.source, *own.labels)):
        return None
    if own.source == config.source:
        raise UserError(
            f"{own.source} has changed since the model was trained, and its run folder does not record which images "
            "were held out. Restore it, or give --data a folder of new images only."
        )
    return rebuilt(trained, read_examples(own, trained.header.preprocess, dial_attributes(trained)), own)


def own_named_set(trained: Trained, config: DataConfig, as_trained: bool) -> Dataset:
    data = load_data(config, trained.header.preprocess, dial_attributes(trained))
    data = as_recorded(data, trained.path, trained.header) if as_trained else data
    if as_trained and not (has_own_examples(trained.header, data) and has_own_split(trained.header, data)):
        raise UserError(
            f"'{data.name}', or the labels that split it, has changed since the model was trained. "
            "Restore it, or say where the labels are with --labels."
        )
    return replace(data, splits=data.splits | {"unseen": data.splits[data.held_out]})


def with_subjects(data: Dataset, config: DataConfig) -> Dataset:
    """A model that was trained by subject is scored by subject."""
    if not config.group:
        return data
    names = [None] * len(data.store) if data.groups is None else data.groups.names()
    if (unknown := names.count(None)) and config.labels:
        raise UserError(
            f"The model was trained with --group {config.group}, but the labels give none for "
            f"{counted(unknown, 'example')}, such as {data.ids_of(np.array([names.index(None)]))[0]}. Give each one."
        )
    if unknown:
        aloud(f"No table gives the '{config.group}' of {counted(unknown, 'example')}, so each is taken as a new one.")
    return replace(
        data, groups=Column.of_names([name or f"\0{key}" for name, key in zip(names, data.hashes, strict=True)])
    )


def say_what_is_scored(trained: Trained, data: Dataset) -> None:
    """Whatever makes a score rest on fewer examples than the user gave."""
    rows = data.splits[data.held_out]
    if fitting := len(np.setdiff1d(data.splits["unseen"], rows)):
        aloud(
            f"Scoring {len(rows):,} of these examples. Another {fitting:,} fit the probes and the attribute classifier."
        )
    for attribute in dial_attributes(trained):
        labels, name = data.labels(attribute), attribute.name
        if labels is None:
            aloud(f"The data has no labels of '{name}'. For a table of them, pass --labels.")
            continue
        column = data.columns[name]
        if len(lost := rows[np.isnan(labels[rows]) & ~np.isnan(column.values[rows])]):
            classes = some((column.classes[int(each)] for each in np.unique(column.values[lost])), 5)
            aloud(f"Leaving out {counted(len(lost), 'label')} of '{name}' that the model lacks: {classes}.")
        if blank := np.isnan(column.values[rows]).sum():
            aloud(f"Of the {len(rows):,} scored examples, {blank:,} have no label of '{name}'.")


def data_for(
    trained: Trained,
    source: str | None = None,
    labels: Tables = None,
    labelled: bool = True,
    **changes: object,
) -> Dataset:
    """`source`, or else the model's own data, under the model's preprocessing, with no training example to score.

    The split `unseen` is all that can be scored where no probe has to be fitted.
    Without `labelled`, no table is read, and only the split `all` is good.
    """
    own, known = own_config(trained), dial_attributes(trained)
    stored = own or trained.config.data
    if source is None and own is None and stored.source not in NAMED:
        raise UserError("A checkpoint does not say where its data is. Give its run folder, or pass --data.")
    given = located(DataConfig.model_validate({"source": source or stored.source, "labels": labels or ()}))
    same_place = given.source == stored.source and (own is not None or given.source in NAMED)
    tables = tuple(path for path in (own.labels if own and same_place else ()) if Path(path).is_file())
    if labelled and not (given.labels or same_place or given.source in NAMED):
        given = given.model_copy(update={"labels": metadata_of(Path(given.source), known)})
    config = stored.model_copy(update={"source": given.source, "labels": given.labels, "crop": None} | changes)
    if stored.labels and known:
        config = config.model_copy(update={"attrs": tuple(each.name for each in known)})

    if same_place and given.source in NAMED:
        bare = {"labels": (), "group": None, "classes": () if stored.labels else config.classes}
        config = config.model_copy(update={"labels": given.labels or tables} if labelled else bare)
        return own_named_set(trained, config, labelled and not changes)
    data = read_examples(config, trained.header.preprocess, known)
    if not labelled:
        rows, record = np.arange(len(data.store)), read_record(trained.path, trained.header)
        if stored.classes and record and np.array_equal(data.hashes, record.hashes):
            rows = record.splits["all"]
        elif stored.classes and not stored.labels and has_own_examples(trained.header, data):
            rows = with_splits(data, config.model_copy(update={"group": None})).splits["all"]
        return replace(data, splits={"all": rows})

    if record := record_for(trained, data, config):
        overlap.require_unaltered(data, record, same_place)
        if not (given.labels or overlap.is_renamed(data, record)):
            config = config.model_copy(update={"labels": tables})
    data = with_labels(data, config, known)
    data = with_subjects(overlap.with_recorded_labels(data, record) if record and not config.labels else data, config)
    halves = {"test_share": 0.5, "validation_share": 0, "split_version": 2, "classes": (), "hold_out_classes": False}
    halving = config.model_copy(update=halves | ({} if given.source in NAMED else {"holdout": "test"}))
    if record:
        data = overlap.split_by_record(data, record, halving, config.holdout)
    else:
        apart = not trained.config.parent and (
            stored.source == "shapes" or {stored.source, given.source} <= NAMED.keys()
        )
        data = replace(overlap.halved(data, halving, np.zeros(len(data.store), bool)), checked=apart)
    if given.source in NAMED:  # Its test split is what others' results are on.
        data = replace(data, splits=data.splits | {"unseen": data.splits[data.held_out]})
    if not (data := replace(data, checked=data.checked and trained.header.checked)).checked:
        aloud(UNCHECKED)
    return data


def rows_for(trained: Trained, source: str | None, labels: Tables, split: str) -> tuple[Dataset, np.ndarray]:
    """The data, and the rows of one of its splits."""
    split = choose("split", split, ("train", "validation", "test", "all"))
    data = data_for(trained, source, labels, labelled=split != "all")
    if not len(rows := data.splits[data.held_out if split == "test" else split]):
        raise UserError(f"The {split} split of '{data.name}' is empty. Use --split all.")
    return data, rows
