"""From `--data NAME|PATH` to a data set and its description."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from gvae_cli.core import Attribute, DataSpec
from gvae_cli.core.errors import UserError, aloud, choose, counted, did_you_mean
from gvae_cli.data.column import Column
from gvae_cli.data.config import NAMED, DataConfig, Preprocess
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.labels import join_labels
from gvae_cli.data.readers import archive, feature_table, folder, numpy_files
from gvae_cli.data.splits import with_splits
from gvae_cli.data.stores import first_twins
from gvae_cli.data.tables import TABLES
from gvae_cli.data.volumes import require_flat


def load_data(config: DataConfig, like: Preprocess | None = None, known: Sequence[Attribute] | None = None) -> Dataset:
    """For a model that exists, `like` is its preprocessing and `known` its attributes."""
    return with_splits(with_labels(read_examples(config, like, known), config, known), config)


def of_one_class(data: Dataset, attribute: Attribute) -> Dataset:
    """A lone folder that has the name of one of a model's classes."""
    if not (data.from_folders and data.ids):
        return data
    folder = Column.of_names([data.name, *data.ids[0].split("/")[:-1]]).respelled(attribute.classes)
    if not (names := [name for name in folder.classes if name in attribute.classes]):
        return data
    column = Column(np.zeros(len(data.store)), (names[0],))
    return replace(data, columns=data.columns | {"class": column}, default_attrs=("class",))


def with_labels(data: Dataset, config: DataConfig, known: Sequence[Attribute] | None) -> Dataset:
    if group := next((name for name in data.columns if name.casefold() == (config.group or "").casefold()), None):
        data = replace(data, groups=data.columns[group].as_classes())
    for attribute in (each for each in known or () if each.name == "class" and "class" not in data.columns):
        data = of_one_class(data, attribute)
    data = join_labels(data, config, known) if config.labels else data
    respelled = {
        each.name: data.columns[each.name].respelled(each.classes) for each in known or () if each.name in data.columns
    }
    return replace(data, columns=data.columns | respelled)


def read_examples(config: DataConfig, like: Preprocess | None, known: Sequence[Attribute] | None) -> Dataset:
    """With no table and no split but the data's own. A name always means the named set; such a folder is `./mnist`."""
    path = Path(config.source)
    if config.source in NAMED:
        if config.crop and config.source != "celeba":
            raise UserError(f"'{config.source}' is cropped already. --crop is for your own images, and for celeba.")
        data = import_module(f"gvae_cli.data.readers.{config.source}").read(config, like)
    elif path.is_dir():
        data = folder.read(config, like)
    elif not path.exists():
        if path.name != config.source or path.suffix:
            raise UserError(f"{path} does not exist.")
        raise did_you_mean("data set or folder", config.source, NAMED)
    elif path.suffix.lower() == ".zip":
        data = folder.from_images(path.name, archive.archive_images(path), config, like)
    elif path.suffix.lower() in (".npy", ".npz"):
        data = numpy_files.read(config, like, known)
    elif path.suffix.lower() in TABLES:
        data = feature_table.read(config, like, known)
    else:
        require_flat(path)
        raise UserError(
            f"Cannot read {path}: --data takes a named set, a folder or .zip of images, an .npy or .npz file, "
            f"or a table ({', '.join(TABLES)})."
        )
    return data


def say_clashes(data: Dataset, names: Iterable[str]) -> None:
    twins = first_twins(data.hashes)
    for name in names:
        values = data.columns[name].values
        if len(clashes := np.flatnonzero(np.abs(values - values[twins]) > 0)):
            pair = " and ".join(data.ids_of(np.array([twins[clashes[0]], clashes[0]])))
            aloud(f"Identical examples disagree on '{name}' in {counted(len(clashes), 'case')}, such as {pair}.")


def describe(data: Dataset, config: DataConfig) -> DataSpec:
    rows = data.splits["train"]
    if config.split_column and not (config.labels or data.preprocess.features or config.source.endswith(".npz")):
        raise UserError(f"--split-column {config.split_column} names a column of a table. Give that with --labels.")
    if len(rows) < 2:
        raise UserError(f"'{data.name}' has too few {data.preprocess.noun}s to train on and hold some out. Add more.")
    named = {name.casefold() for name in config.attrs}
    tabled = config.labels or data.preprocess.features
    asked = config.attrs if config.attrs and not tabled else data.default_attrs  # A column of tags is several.
    names = dict.fromkeys(choose("attribute", name, data.columns) for name in asked)
    # Labels that were not asked for by name must not stop a run that has no use for them.
    for name in [name for name in names if name.casefold() not in named and not data.columns[name].varies(rows)]:
        aloud(f"Leaving out '{name}': it has fewer than two values among the training examples.")
        del names[name]
    for name, kind in config.types.items():
        if tabled and name.casefold() not in map(str.casefold, data.columns):
            continue
        found = data.columns[choose("attribute", name, data.columns)].kind
        if found != kind and "continuous" in (found, kind):
            raise UserError(
                f"'{name}' is {found} in '{data.name}'. --type applies to the labels of a table or an .npz."
            )
    if names and not data.factors:
        say_clashes(data, names)
    return DataSpec(
        shape=data.preprocess.shape,
        size=len(rows),
        attributes=tuple(data.columns[name].describe(name, rows) for name in names),
        turns=data.turns,
        signal=data.preprocess.signal,
        words=data.preprocess.words,
        gaps=len(data.preprocess.shape) == 1 and any(each.isnan().any() for each in data.chunks(data.splits["all"])),
    )
