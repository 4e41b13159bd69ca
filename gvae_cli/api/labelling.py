"""Labels a folder of images from a few examples of each class."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from gvae_cli.api.untrained import reading, untrained_config
from gvae_cli.core import UserError
from gvae_cli.data.batches import by_class
from gvae_cli.data.config import DataConfig, Preprocess
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.load import read_examples
from gvae_cli.data.rasters import SUFFIXES
from gvae_cli.evaluation import fewshot
from gvae_cli.evaluation.encoders import DEFAULT, SIDE, Pretrained
from gvae_cli.model.devices import pick_device


def from_examples(
    embedder: fewshot.Embedder | Pretrained,
    device: torch.device,
    config: DataConfig,
    preprocess: Preprocess | None,
    folders: tuple[str | Path, str | Path],
) -> pd.DataFrame:
    """Label each image in the second folder from the examples in the first, which has a folder for each class."""

    def read(folder: Path, like: Preprocess | None) -> Dataset:
        if folder.suffix.lower() in SUFFIXES and folder.is_file():
            raise UserError(f"{folder} is one image. --support and --query take folders.")
        return read_examples(config.model_copy(update={"source": str(folder.resolve())}), like, ())

    if not all(isinstance(each, str | Path) for each in folders):
        raise UserError("The support and the query are each the path of a folder.")
    support, query = (Path(each).expanduser() for each in folders)
    column = (known := read(support, preprocess)).class_column
    if column is None or len(column.classes) < 2 or np.isnan(column.values).any():
        raise UserError(
            f"Every image under {support} must be in a folder named for its class, with two classes or more."
        )
    asked = read(query, known.preprocess)
    examples, queries = (
        fewshot.Encoded.of(embedder, data.chunks(np.arange(len(data.store))), device) for data in (known, asked)
    )
    chosen, margins = fewshot.classify(examples, by_class(column.values, np.arange(len(known.store))), queries)
    labels = [column.classes[index] for index in chosen.tolist()]
    return pd.DataFrame({"id": asked.ids, "class": labels, "margin": margins.numpy()})


def classify(
    support: str | Path,
    query: str | Path,
    *,
    encoder: str | None = None,
    weights: str | Path | None = None,
    crop: int | str | None = None,
    options: Mapping[str, object] | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """As `gvae fewshot --support DIR --query DIR` with no CKPT: by a pretrained encoder."""
    config, chosen = untrained_config({"crop": crop, "image_size": SIDE} | reading(options)), pick_device(device)
    return from_examples(Pretrained(encoder or DEFAULT, weights, chosen), chosen, config, None, (support, query))
