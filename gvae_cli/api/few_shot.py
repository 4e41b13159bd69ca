"""Few-shot evaluation: finds or trains a model, and scores it under a protocol."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import torch

from gvae_cli.api.datasets import data_for
from gvae_cli.api.model import Model, load, opened
from gvae_cli.api.training import train
from gvae_cli.api.watching import Watcher
from gvae_cli.config.plan import located
from gvae_cli.config.registry import find
from gvae_cli.core import Results, Settings, UserError
from gvae_cli.core.errors import aloud, choose, counted, some
from gvae_cli.core.results import ResultTable
from gvae_cli.core.spec import as_words
from gvae_cli.data.config import NAMED, DataConfig
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.load import load_data
from gvae_cli.data.readers import lake_runs
from gvae_cli.evaluation import episodes as drawing
from gvae_cli.evaluation.fewshot import Embedder, Encoded, Pixels, episode_accuracies, summary
from gvae_cli.model.devices import pick_device
from gvae_cli.render.display import Findings
from gvae_cli.storage.examples import read_record
from gvae_cli.storage.runs import RESUME, newest_first

log = logging.getLogger(__name__)

BACKBONE = "neural-statistician"
Numbers = int | str | Sequence[int | str]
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
        self.pool = drawing.Pool.of(data)
        self.runs = None
        if protocol == "lake":
            if (list(ways), list(shots)) != ([20], [1]):
                raise UserError("Lake's runs are 20-way and 1-shot. Leave out --ways and --shots.")
            self.runs = lake_runs.read_runs(data.preprocess.shape)
            self.episodes = {(20, 1): self.runs.episodes}
        else:
            draw = drawing.draw_with_learn2learn if protocol == "learn2learn" else drawing.draw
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
        drawing.require_learn2learn()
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


def score_all(task: Task, model: Model | None, device: torch.device) -> Results:
    task.say_small_classes()
    scores = {} if model is None else {"model": task.score(model.trained, device)}
    about: Results = {"data": task.data.name, "protocol": task.protocol, "checkpoint": model and str(model.path)}
    about |= {"checked": task.data.checked, "left_out": len(task.data.trained_on)}
    return about | scores | {"pixels": task.score(Pixels(), device)}


def numbers(flag: str, given: Numbers, least: int, default: list[int]) -> list[int]:
    words = as_words(given if isinstance(given, int | str) else list(given))
    if not all(word.isdecimal() and int(word) >= least for word in words):
        raise UserError(f"{flag} takes whole numbers from {least} up, as in {flag} 5,20.")
    return list(dict.fromkeys(map(int, words))) or default


def score_table(result: Results) -> ResultTable:
    cells = result["pixels"]
    rows = [
        (name, *(f"{100 * cell['accuracy']:.2f} ± {100 * cell['interval']:.2f}" for cell in result[name]))
        for name in ("model", "pixels")
        if name in result
    ]
    protocol = f" ({result['protocol']})" if result["data"] == "omniglot" else ""
    title = f"Accuracy in % on {result['data']}{protocol}, with 95% intervals over {cells[0]['episodes']:,} episodes"
    return ResultTable(title, ("", *(f"{cell['ways']}-way {cell['shots']}-shot" for cell in cells)), rows)


def fewshot(
    model: Model | str | Path | None = None,
    *,
    ways: Numbers = (),
    shots: Numbers = (),
    data: str | Path = "omniglot",
    protocol: str = "vinyals",
    split: str = "test",
    episodes: int = 1000,
    pixels: bool = False,
    steps: int | None = None,
    seed: int = 0,
    backbone: str | type | None = None,
    device: str = "auto",
    watcher: Watcher | None = None,
) -> Findings:
    """As `gvae fewshot`: accuracy on new classes, of `model`, or else of the newest run that suits, or a new one."""
    protocol, chosen = choose("protocol", protocol, ("vinyals", "lake", "learn2learn")), pick_device(device)
    settings, lake = (
        data_settings(str(data), protocol, choose("split", split, ("test", "validation"))),
        protocol == "lake",
    )
    cells = numbers("--ways", ways, 2, [20] if lake else [5, 20]), numbers("--shots", shots, 1, [1] if lake else [1, 5])
    if episodes < 2:
        raise UserError("An interval needs at least two episodes.")
    scored = opened(model, device, backbone) if model and not pixels else None
    task = Task(task_data(scored, settings), protocol, *cells, episodes, seed)
    if scored is None and not pixels:
        task.require_unseen(task.data.classes_in("train"))
        scored = find_or_train(settings, device, watcher, steps=steps)
        task = Task(task_data(scored, settings), protocol, *cells, episodes, seed)
    if scored is not None:
        task.require_unseen(trained_classes(scored))
    return Findings(
        result := score_all(task, scored, scored.trained.device if scored else chosen), [score_table(result)]
    )
