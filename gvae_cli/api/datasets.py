"""Reads data the way that a trained model needs it."""

import logging
from dataclasses import replace
from pathlib import Path

from gvae_cli.config.plan import located
from gvae_cli.config.settings import read_settings, section, validated
from gvae_cli.core import UserError
from gvae_cli.data.config import DataConfig
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.load import NAMED, load_data
from gvae_cli.model.trained import Trained
from gvae_cli.storage.runs import CONFIG

log = logging.getLogger(__name__)


def own_config(trained: Trained) -> DataConfig | None:
    """Where the model's own data is. A checkpoint holds no paths, but its run folder does."""
    config = trained.config.data
    if (beside := trained.path.with_name(CONFIG)).is_file():
        local = validated(DataConfig, section(read_settings(beside), "data"), "data")
        shared = local.shareable()
        # An older file lacks the newer keys.
        if all(getattr(shared, key) == getattr(config, key) for key in local.model_fields_set):
            return config.model_copy(update={"source": local.source, "labels": local.labels})
    return None


def own_files(trained: Trained) -> list[str | None]:
    own = own_config(trained)
    return [own.source, own.labels] if own else []


def data_for(
    trained: Trained, source: str | None = None, labels: Path | None = None, labelled: bool = True, **changes: object
) -> Dataset:
    """`source`, or else the model's own data, under the model's preprocessing.

    The model's own data is known by its contents, and is split as it was for training, so that held out stays so.
    Other data that has no split is halved; its split `unseen` is all of it.
    Without `labelled`, no table is read, and only the split `all` is good.
    """
    header, stored, own = trained.header, trained.config.data, own_config(trained)
    if source is None and own is None and stored.source not in NAMED:
        raise UserError(f"This model was trained on {Path(stored.source).name}. Say where that is with --data.")
    given = located(DataConfig(source=source or (own or stored).source, labels=labels and str(labels)))
    halved = {"array": stored.array, "test_share": 0.5, "validation_share": 0, "holdout": stored.holdout}
    other = given.model_copy(update=halved | changes)
    is_own = given.source == stored.source
    if given.source not in NAMED:
        bare = load_data(other.model_copy(update={"labels": None}), header.preprocess)
        if not (is_own := bare.fingerprint.examples == header.fingerprint.examples) and not labelled:
            return bare
        if not is_own and own and own.source == given.source:
            raise UserError(
                f"{given.source} has changed since the model was trained, so its held-out images can't be told. "
                "Restore it, or give --data a folder of new images only."
            )
        if not is_own:
            log.info("%s is not exactly the training data, so all of it is taken to be new to the model.", bare.name)

    config = other
    if is_own:
        config = stored.model_copy(
            update={"source": given.source, "labels": given.labels or (own and own.labels)} | changes
        )
    if not labelled:
        config = config.model_copy(
            update={"labels": None, "group": None, "classes": () if stored.labels else config.classes}
        )
    elif config.labels and stored.labels:
        kinds = {each.name: each.kind for each in header.data.attributes}
        config = config.model_copy(update={"attrs": tuple(kinds), "types": kinds})
    elif stored.labels and not config.labels and (config.group or config.classes):
        raise UserError(f"This model's split depends on {Path(stored.labels).name}. Say where that is with --labels.")
    data = load_data(config, header.preprocess)
    if is_own and labelled and not changes and data.fingerprint.split != header.fingerprint.split:
        raise UserError(
            f"The files or groups of {given.source} were renamed since training, so its split is lost. Restore them."
        )
    return replace(
        data, splits=data.splits | {"unseen": data.splits[data.held_out if is_own or given.source in NAMED else "all"]}
    )
