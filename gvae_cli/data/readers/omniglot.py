"""Omniglot (Lake, Salakhutdinov and Tenenbaum), from the publishers' zips or their unpacked folders."""

import random
from pathlib import Path, PurePosixPath

import numpy as np

from gvae_cli.core import UserError
from gvae_cli.data.cache import decode_all
from gvae_cli.data.column import Column
from gvae_cli.data.config import DataConfig, Preprocess
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.download import Remote, fetch
from gvae_cli.data.files import data_home
from gvae_cli.data.readers.archive import images_in
from gvae_cli.data.readers.builtin import characters
from gvae_cli.data.stores import ArrayStore

HOST = "https://raw.githubusercontent.com/brendenlake/omniglot/master/python"
BACKGROUND = Remote(f"{HOST}/images_background.zip", "md5:68d2efa1b9178cc56df9314c21c6e718")
EVALUATION = Remote(f"{HOST}/images_evaluation.zip", "md5:6b91aef0f799c5bb55b94e3f2daec811")
MINIMAL = {f"minimal{i}": Remote(f"{HOST}/images_background_small{i}.zip", None) for i in (1, 2)}
RUNS = Remote(f"{HOST}/one-shot-classification/all_runs.zip", None)
OFFLINE = "With no network, --data glyphs is a generated set of characters."

VALIDATION = {"Armenian", "Bengali", "Early_Aramaic", "Hebrew", "Mkhedruli_(Georgian)"}
VINYALS_TEST = {
    *("Kannada", "Keble", "Malayalam", "Manipuri", "Mongolian", "Old_Church_Slavonic_(Cyrillic)", "Oriya"),
    *("Sylheti", "Syriac_(Serto)", "Tengwar", "Tibetan", "ULOG", *(f"Gurmukhi/character{i}" for i in range(42, 46))),
}


def locate(*remotes: Remote) -> list[Path]:
    """Each one's unpacked folder if it is there, or else its zip."""
    home = data_home() / "omniglot"
    unpacked = {remote: home / remote.name.removesuffix(".zip") for remote in remotes}
    fetch(home, [remote for remote in remotes if not unpacked[remote].is_dir()], OFFLINE)
    return [unpacked[remote] if unpacked[remote].is_dir() else home / remote.name for remote in remotes]


def sides(classes: list[str], background: set[str], config: DataConfig) -> dict[str, str]:
    """Class → split, under the protocol."""
    if config.protocol == "learn2learn":
        order = random.Random(config.split_seed).sample(classes, len(classes))
        return {name: "train" if i < 1100 else "validation" if i < 1200 else "test" for i, name in enumerate(order)}
    found = {}
    for name in classes:
        alphabet = name.partition("/")[0]
        test = bool({alphabet, name} & VINYALS_TEST) if config.protocol == "vinyals" else name not in background
        tuning = config.holdout == "validation" and alphabet in VALIDATION
        found[name] = "test" if test else "validation" if tuning else "train"
    return found


def read(config: DataConfig, like: Preprocess | None) -> Dataset:
    preprocess = characters(config, like)
    pixels, ids = [], []
    for path in locate(MINIMAL.get(config.protocol, BACKGROUND), EVALUATION):
        images = images_in(path)
        if any(name.count("/") < 2 for name in images.names):
            raise UserError(f"{path} is not laid out as Omniglot is, in alphabet/character/drawing.png. Replace it.")
        pixels.append(decode_all(images, Preprocess(shape=preprocess.shape, invert=True))[0])
        ids += ["/".join(name.split("/")[-3:]) for name in images.names]
    names = [str(PurePosixPath(each).parent) for each in ids]
    column = Column.of_names(names)
    side_of = sides(list(column.classes), set(names[: len(pixels[0])]), config)
    side = np.array([side_of[name] for name in names])
    splits = {str(name): np.flatnonzero(side == name) for name in np.unique(side)}
    store, turns = ArrayStore(np.concatenate(pixels)), 8 if preprocess.shape[1] == preprocess.shape[2] else 1
    return Dataset("omniglot", store, preprocess, {"character": column}, ("character",), ids, splits, turns=turns)
