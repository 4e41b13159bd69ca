"""Reads data the way that a trained model needs it."""

from pathlib import Path

from gvae_cli.core import UserError
from gvae_cli.data.config import DataConfig
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.load import NAMED, load_data
from gvae_cli.engine.plan import located
from gvae_cli.engine.runs import CONFIG
from gvae_cli.engine.settings import read_settings, section, validated
from gvae_cli.engine.trained import Trained


def own_config(trained: Trained) -> DataConfig | None:
    """Where the model's own data is. A checkpoint holds no paths, but its run folder does."""
    config = trained.config.data
    if (beside := trained.path.with_name(CONFIG)).is_file():
        local = validated(DataConfig, section(read_settings(beside), "data"), "data")
        if local.shareable() == config:
            return local
    return None


def data_for(
    trained: Trained, source: str | None = None, labels: Path | None = None, labelled: bool = True, **changes: object
) -> Dataset:
    """`source`, or else the model's own data, under the model's preprocessing.

    The model's own data is split as it was for training, even when it has moved, so that held out stays so.
    Without `labelled`, no table is read, and only the split `all` is good.
    """
    stored, own = trained.config.data, own_config(trained)
    given = located(DataConfig(source=source or stored.source, labels=labels and str(labels)))
    if source is None and own is None and stored.source not in NAMED:
        raise UserError(f"This model was trained on {Path(stored.source).name}. Say where that is with --data.")
    if source is None or given.shareable().source == stored.source:
        where = {
            "source": own.source if own and source is None else given.source,
            "labels": given.labels or (own and own.labels),
        }
        config = stored.model_copy(update=where)
    else:
        config = given.model_copy(
            update=stored.model_dump(include={"split_seed", "hold_out_classes", "test_share", "holdout"})
        )
    if not labelled:
        config = config.model_copy(
            update={"labels": None, "group": None, "classes": () if config.labels else config.classes}
        )
    elif config.labels:
        kinds = {each.name: each.kind for each in trained.header.data.attributes} if stored.labels else {}
        config = config.model_copy(update={"attrs": config.attrs or tuple(kinds), "types": config.types or kinds})
    elif stored.labels and config.group:
        raise UserError(f"This model's split depends on {Path(stored.labels).name}. Say where that is with --labels.")
    return load_data(config.model_copy(update=changes), trained.header.preprocess)
