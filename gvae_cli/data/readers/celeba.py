"""CelebA (Liu, Luo, Wang and Tang), in the authors', torchvision's or Kaggle's layout."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gvae_cli.core import UserError
from gvae_cli.data.cache import ImageFiles, decode_all
from gvae_cli.data.column import Column
from gvae_cli.data.config import DataConfig, Preprocess
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.files import data_home
from gvae_cli.data.readers.archive import archive_images
from gvae_cli.data.readers.builtin import reading, wanted
from gvae_cli.data.readers.folder import folder_images
from gvae_cli.data.stores import ArrayStore

SPLITS = ("train", "validation", "test")


def locate(*names: str) -> Path:
    root = data_home() / "celeba"
    places = (base / folder for base in (root, root / "celeba") for folder in (".", "Anno", "Eval", "Img"))
    for place in places:
        for name in names:
            if (place / name).exists():
                return place / name
    raise UserError(
        f"{root} has no {' or '.join(names)}. CelebA's licence has to be accepted by hand: get img_align_celeba.zip, "
        "list_attr_celeba.txt and list_eval_partition.txt from https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html "
        "and put them there."
    )


def read_list(stem: str, **text_layout: object) -> pd.DataFrame:
    path = locate(f"{stem}.txt", f"{stem}.csv")
    with reading(path, "one of CelebA's lists"):
        layout = {} if path.suffix == ".csv" else {"sep": r"\s+", **text_layout}
        return pd.read_csv(path, index_col=0, **layout).astype(int)


def read(config: DataConfig, like: Preprocess | None) -> Dataset:
    path = locate("img_align_celeba", "img_align_celeba.zip")
    attributes, partition = read_list("list_attr_celeba", skiprows=1), read_list("list_eval_partition", header=None)
    images: ImageFiles = folder_images(path) if path.is_dir() else archive_images(path)
    ids = [name.rpartition("/")[2] for name in images.names]
    if unlisted := set(ids) - set(attributes.index.intersection(partition.index)):
        raise UserError(f"{min(unlisted)} in {path} is missing from CelebA's lists. Remove it, or replace the lists.")
    preprocess = wanted((3, 64, 64), config, like).model_copy(update={} if like else {"crop": config.crop or True})
    pixels, _ = decode_all(images, Preprocess(shape=preprocess.shape, crop=preprocess.crop or True))
    columns = {
        name: Column((each.to_numpy() > 0).astype(float), ("false", "true"))
        for name, each in attributes.loc[ids].items()
    }
    sides = partition.loc[ids].iloc[:, 0].to_numpy()
    splits = {name: np.flatnonzero(sides == number) for number, name in enumerate(SPLITS)}
    data = Dataset("celeba", ArrayStore(pixels), preprocess, columns, ids=ids, splits=splits)
    return replace(data, default_attrs=tuple(name for name in ("Male", "Smiling") if name in columns))
