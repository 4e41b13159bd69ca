"""Reads data the way that a trained model needs it."""

from pathlib import Path

from gvae_cli.core import Settings, UserError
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
    return config if config.source in NAMED else None


def data_for(trained: Trained, source: str | None = None, **changes: object) -> Dataset:
    """`source`, or else the model's own data, under the model's preprocessing.

    The model's own data is split as it was for training, even when it has moved, so that held out stays so.
    """
    stored, own = trained.config.data, own_config(trained)
    if source is not None:
        given = located(DataConfig(source=source))
        if own is None or own.source != given.source:
            same = given.shareable().source == stored.source
            own = (
                (own or stored).model_copy(update={"source": given.source})
                if same
                else given.model_copy(update=split_of(stored))
            )
    if own is None:
        raise UserError(f"This model was trained on {Path(stored.source).name}. Say where that is with --data.")
    config = own.model_copy(update={key: value for key, value in changes.items() if value is not None})
    return load_data(config, trained.header.preprocess)


def split_of(config: DataConfig) -> Settings:
    return config.model_dump(include={"split_seed", "test_share", "holdout"})
