"""Few-shot evaluation: finds or trains a model, and scores it under a protocol."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from gvae_cli.api.datasets import data_for
from gvae_cli.api.model import Model, load
from gvae_cli.api.training import Watcher, train
from gvae_cli.config.plan import located
from gvae_cli.config.registry import find
from gvae_cli.core import Results, Settings, UserError
from gvae_cli.core.errors import aloud, counted, some
from gvae_cli.data.batches import by_class
from gvae_cli.data.config import NAMED, DataConfig, Preprocess
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.load import load_data, read_examples
from gvae_cli.data.rasters import SUFFIXES
from gvae_cli.data.readers import lake_runs
from gvae_cli.evaluation import episodes
from gvae_cli.evaluation.fewshot import Embedder, Encoded, Pixels, classify, episode_accuracies, summary
from gvae_cli.storage.examples import read_record
from gvae_cli.storage.runs import RESUME, newest_first

log = logging.getLogger(__name__)

BACKBONE = "neural-statistician"
MOST_SHARED = 0.2
"""A class with a larger share of training images is a training class. Fewer may be blanks, or misfiled."""


def seen_in(trained_on: Iterable[str], classes: Iterable[str]) -> list[str]:
    """Classes are matched by their last two folders, so that unpacking an archive elsewhere hides nothing."""
    known = {tuple(name.split("/")[-2:]) for name in trained_on}
    return [name for name in classes if tuple(name.split("/")[-2:]) in known]


def not_new(classes: Sequence[str], remedy: str = "Score it on other classes, with --data") -> UserError:
    return UserError(f"Few-shot scores need new classes, but training includes {some(classes, 3)}. {remedy}.")


class Task:
    """The episodes of one protocol on one data set. Building it refuses whatever does not fit."""

    def __init__(
        self, data: Dataset, protocol: str, ways: Sequence[int], shots: Sequence[int], count: int, seed: int
    ) -> None:
        self.data, self.protocol = data, protocol
        self.pool = episodes.Pool.of(data)
        self.runs = None
        if protocol == "lake":
            if (list(ways), list(shots)) != ([20], [1]):
                raise UserError("Lake's runs are 20-way and 1-shot. Leave out --ways and --shots.")
            self.runs = lake_runs.read_runs(data.preprocess.shape)
            self.episodes = {(20, 1): self.runs.episodes}
        else:
            draw = episodes.draw_with_learn2learn if protocol == "learn2learn" else episodes.draw
            hardest_first = sorted(product(ways, shots), reverse=True)  # So that what a refusal offers fits all.
            drawn = {cell: draw(self.pool, *cell, count, seed) for cell in hardest_first}
            self.episodes = {cell: drawn[cell] for cell in product(ways, shots)}

    def say_small_classes(self) -> None:
        for shots in sorted({shots for _, shots in self.episodes} if self.runs is None else ()):
            if small := self.pool.smaller_than(needed := 2 * shots if self.protocol == "learn2learn" else shots + 1):
                aloud(
                    f"{shots}-shot episodes leave out {counted(len(small), 'class')} "
                    f"of under {needed} images: {some(small, 3)}."
                )

    def require_unseen(self, trained_on: Sequence[str]) -> None:
        seen = seen_in(trained_on, self.pool.classes)
        if self.runs is not None:
            seen = [name for name in trained_on if lake_runs.ALPHABETS.intersection(name.split("/"))]
        if seen:
            if self.data.name == "omniglot":
                raise not_new(seen, f"Leave out CKPT, or train with --opt data.protocol={self.protocol}")
            raise not_new(seen)

    def score(self, embedder: Embedder, device: torch.device) -> list[Results]:
        encoded = Encoded.of(embedder, self.pool.images() if self.runs is None else self.runs.images.split(400), device)
        return [
            {"ways": ways, "shots": shots, "episodes": len(drawn), "queries": drawn.shape[2] - shots}
            | summary(episode_accuracies(encoded, drawn, shots))
            for (ways, shots), drawn in self.episodes.items()
        ]


def data_settings(data: str, protocol: str, holdout: str) -> Settings:
    if protocol != "vinyals" and data != "omniglot":
        raise UserError(f"--protocol {protocol} is a split of Omniglot. Leave out --data or --protocol.")
    if protocol == "learn2learn":
        episodes.require_learn2learn()
    if protocol == "lake" and holdout != "test":
        raise UserError("Lake's runs are all test data. Use the default protocol with --split validation.")
    return {"source": data, "protocol": protocol, "holdout": holdout}


def task_data(model: Model | None, settings: Settings) -> Dataset:
    """A user's classes are scored if the model never met them, by their images or by their names."""
    if model is None:
        return load_data(DataConfig(**find("backbone", BACKBONE).data_defaults | settings))
    data = data_for(model.trained, settings["source"], protocol=settings["protocol"], holdout=settings["holdout"])
    if settings["source"] in NAMED or (column := data.class_column) is None:
        return data
    met, rows = seen_in(trained_classes(model), column.classes), data.splits["unseen"]
    sizes, trained = (
        np.bincount(column.values[each][~np.isnan(column.values[each])].astype(int), minlength=len(column.classes))
        for each in (data.splits["all"], data.trained_on)
    )
    met += [
        name for name, size, count in zip(column.classes, sizes, trained, strict=True) if count > MOST_SHARED * size
    ]
    new = rows[~np.isin(column.values[rows], [column.classes.index(name) for name in met])]
    if met and not len(new):
        raise not_new(sorted(set(met)))
    if len(new) < len(rows):
        met = sorted(set(met) & set(data.classes_in("unseen")))
        aloud(f"Leaving out {counted(len(met), 'class')} that the model was trained on: {some(met, 3)}.")
    return replace(data, splits=data.splits | {"unseen": new}, held_out="unseen")


def trained_classes(model: Model) -> tuple[str, ...]:
    record = read_record(model.path, model.trained.header)
    return model.trained.header.classes if record is None else record.classes_in("train")


def suitable_run(settings: Settings) -> Path | None:
    wanted = located(DataConfig(**settings))
    for path, header in newest_first(RESUME):
        own = header.config.data
        same = all(getattr(own, key) == getattr(wanted, key) for key in settings) and not own.classes
        if same and header.finished and header.config.backbone.name == BACKBONE:
            return path.parent
    return None


def find_or_train(settings: Settings, device: str, watcher: Watcher | None, **budget: float | None) -> Model:
    if run := suitable_run(settings):
        log.info("Using the newest run that suits: %s", run)
        return load(run, device)
    log.info("No finished Neural Statistician run suits this data and protocol, so one is trained first.")
    options = {f"data.{key}": value for key, value in settings.items()}
    return train(backbone=BACKBONE, guide="supervised", options=options, device=device, watcher=watcher, **budget)  # type: ignore[arg-type]


def predict(model: Model, support: Path, query: Path) -> pd.DataFrame:
    """Label each image under `query` from the examples under `support`, which has a folder for each class."""

    def read(folder: Path, preprocess: Preprocess) -> tuple[Dataset, Encoded]:
        if folder.suffix.lower() in SUFFIXES and folder.is_file():
            raise UserError(f"{folder} is one image. --support and --query take folders.")
        data = read_examples(
            model.trained.config.data.model_copy(update={"source": str(folder.resolve())}), preprocess, ()
        )
        return data, Encoded.of(model.trained, data.chunks(np.arange(len(data.store))), model.trained.device)

    known, examples = read(support, model.preprocess)
    column = known.class_column
    if column is None or len(column.classes) < 2 or np.isnan(column.values).any():
        raise UserError(
            f"Every image under {support} must be in a folder named for its class, with two classes or more."
        )
    asked, queries = read(query, model.preprocess)
    chosen, margins = classify(examples, by_class(column.values, np.arange(len(known.store))), queries)
    labels = [column.classes[index] for index in chosen.tolist()]
    return pd.DataFrame({"id": asked.ids, "class": labels, "margin": margins.numpy()})


def score_all(task: Task, model: Model | None, device: torch.device) -> Results:
    task.say_small_classes()
    scores = {} if model is None else {"model": task.score(model.trained, device)}
    about: Results = {"data": task.data.name, "protocol": task.protocol, "checkpoint": model and str(model.path)}
    about |= {"checked": task.data.checked, "left_out": len(task.data.trained_on)}
    return about | scores | {"pixels": task.score(Pixels(), device)}
