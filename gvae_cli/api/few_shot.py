"""Few-shot evaluation: finds or trains a model, and scores it under a protocol."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gvae_cli.api.datasets import data_for
from gvae_cli.api.model import Model, load, opened
from gvae_cli.api.training import train
from gvae_cli.api.untrained import (
    BACKBONE,
    all_new,
    at_encoder_size,
    has_few_classes,
    is_photo,
    reading,
    suits_encoder,
    untrained_config,
)
from gvae_cli.api.watching import Watcher
from gvae_cli.config.plan import located
from gvae_cli.core import Results, Settings, UserError
from gvae_cli.core.errors import aloud, choose, counted, some
from gvae_cli.core.results import ResultTable
from gvae_cli.core.spec import as_words
from gvae_cli.data.config import NAMED
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.load import load_data
from gvae_cli.data.splits import FEWEST_CLASSES
from gvae_cli.evaluation import episodes as drawing
from gvae_cli.evaluation.encoders import DEFAULT, Pretrained
from gvae_cli.evaluation.fewshot import Pixels, embedder_of
from gvae_cli.evaluation.tasks import Task, not_new, seen_in
from gvae_cli.model.devices import pick_device
from gvae_cli.render.display import Findings
from gvae_cli.storage.examples import read_record
from gvae_cli.storage.runs import RESUME, newest_first

log = logging.getLogger(__name__)

Numbers = int | str | Sequence[int | str]
MOST_SHARED = 0.2
"""A class with a larger share of training images is a training class. Fewer may be blanks, or misfiled."""


def data_settings(data: str, protocol: str, holdout: str, crop: int | str | None) -> Settings:
    if protocol != "vinyals" and data != "omniglot":
        raise UserError(f"--protocol {protocol} is a split of Omniglot. Leave out --data or --protocol.")
    if protocol == "learn2learn":
        drawing.require_learn2learn()
    if protocol == "lake" and holdout != "test":
        raise UserError("Lake's runs are all test data. Use the default protocol with --split validation.")
    return {"source": data, "protocol": protocol, "holdout": holdout, "crop": crop}


def task_data(model: Model | None, settings: Settings) -> Dataset:
    """A user's classes are scored if the model never met them, by their images or by their names."""
    if model is None:
        return load_data(untrained_config(settings))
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
    wanted = located(untrained_config(settings))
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
    options = {f"data.{key}": value for key, value in settings.items() if value is not None}
    return train(backbone=BACKBONE, guide="supervised", options=options, device=device, watcher=watcher, **budget)  # type: ignore[arg-type]


def against_training(data: Dataset, settings: Settings, steps: int | None) -> str:
    """Why a user's images are better served by a pretrained encoder than by a new model, if they are."""
    if settings["source"] in NAMED or not suits_encoder(data):
        return ""
    if has_few_classes(data):
        reason = f"'{data.name}' has under {FEWEST_CLASSES} classes, too few to train on some and score others"
        if steps:
            raise UserError(f"{reason}. Leave out --steps, and a pretrained encoder scores them all.")
        return reason
    if steps or suitable_run(settings) or not is_photo(data):
        return ""
    return "These are photographs or scans, of which a small model learns little (--steps N trains one)"


def require_one_network(model: object, *for_others: object) -> None:
    if model and any(for_others):
        raise UserError(
            "CKPT has its own network and settings. Leave out either it, or --encoder, --weights, --crop and --opt."
        )


def numbers(flag: str, given: Numbers, least: int) -> list[int]:
    words = as_words(given if isinstance(given, int | str) else list(given))
    if not all(word.isdecimal() and int(word) >= least for word in words):
        raise UserError(f"{flag} takes whole numbers from {least} up, as in {flag} 5,20.")
    return list(dict.fromkeys(map(int, words)))


def score_table(result: Results) -> ResultTable:
    cells = result["pixels"]
    rows = [
        (
            "pretrained" if name == "model" and "encoder" in result else name,
            *(f"{100 * cell['accuracy']:.2f} ± {100 * cell['interval']:.2f}" for cell in result[name]),
        )
        for name in ("model", "pixels")
        if name in result
    ]
    protocol = f" ({result['protocol']})" if result["data"] == "omniglot" else ""
    classes = f"{result['classes']:,} classes of " if result["classes"] else ""
    over = f"{cells[0]['episodes']:,} episodes" + (f" and {result['images']:,} images" if result["images"] else "")
    title = f"Accuracy in % on {classes}{result['data']}{protocol}, with 95% intervals over {over}"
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
    encoder: str | None = None,
    weights: str | Path | None = None,
    crop: int | str | None = None,
    options: Mapping[str, object] | None = None,
    steps: int | None = None,
    seed: int = 0,
    backbone: str | type | None = None,
    device: str = "auto",
    watcher: Watcher | None = None,
) -> Findings:
    """As `gvae fewshot`: accuracy on new classes, of `model` or `encoder`, or of a run that it finds or trains."""
    protocol, chosen = choose("protocol", protocol, ("vinyals", "lake", "learn2learn")), pick_device(device)
    settings = data_settings(str(data), protocol, choose("split", split, ("test", "validation")), crop)
    settings |= reading(options)
    cells = numbers("--ways", ways, 2), numbers("--shots", shots, 1)
    if episodes < 2:
        raise UserError("An interval needs at least two episodes.")
    require_one_network(model, encoder, weights, crop, options)
    scored = opened(model, device, backbone) if model else None
    images = task_data(scored, settings)
    if not (model or encoder) and (reason := against_training(images, settings, steps)):
        log.info("%s. So nothing is trained%s.", reason, f", and the pretrained {DEFAULT} is used" * (not pixels))
        encoder = DEFAULT
    encoder = encoder or (DEFAULT if weights else None)
    if encoder and steps:
        raise UserError("A pretrained encoder is not trained. Leave out --steps, or --encoder and --weights.")
    if encoder and settings["source"] not in NAMED:
        if settings["holdout"] != "test":
            raise UserError("A pretrained encoder is scored on every class. To tune, give --data other classes.")
        images = all_new(images, cells[1])
    task = Task(images, protocol, *cells, episodes, seed)
    if not (scored or encoder or pixels):
        task.require_unseen(task.data.classes_in("train"))
        scored = find_or_train(settings, device, watcher, steps=steps)
        task = Task(task_data(scored, settings), protocol, *cells, episodes, seed)

    result: Results = {"data": task.data.name, "protocol": protocol, "checkpoint": str(scored.path) if scored else None}
    result |= {"checked": task.data.checked, "left_out": len(task.data.trained_on)}
    result["classes"] = None if task.runs else len(task.pool.classes)
    result["images"] = None if task.is_benchmark else len(task.pool.rows)
    task.say_small_classes()
    if scored is not None and not pixels:
        task.require_unseen(trained_classes(scored))
        result["model"] = task.score(embedder_of(scored.trained), scored.trained.device)
    elif encoder and not pixels:
        network, larger = (
            Pretrained(encoder, weights, chosen),
            at_encoder_size(images, Path(data).expanduser(), task.pool.rows),
        )
        result |= {"encoder": encoder, "model": task.score(network, chosen, larger)}
    result["pixels"] = task.score(Pixels(), chosen)
    return Findings(result, [score_table(result)])
