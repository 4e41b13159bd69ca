"""Starts a run, or takes one up again."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from gvae_cli.config.parts import complete, parts_in
from gvae_cli.config.plan import Plan, located, with_weights_located
from gvae_cli.config.schema import shareable_name
from gvae_cli.config.settings import Layer, flattened, merged
from gvae_cli.core import Settings, UserError
from gvae_cli.data.load import load_data
from gvae_cli.model.guided_vae import GuidedVae
from gvae_cli.storage.examples import as_recorded, has_own_examples, has_own_labels, has_own_split
from gvae_cli.storage.header import Header, read_header
from gvae_cli.storage.runs import CHECKPOINT, GIVEN, RESUME, RUNS, Run, is_stillborn, newest_first, require_vacant
from gvae_cli.training.loop import Trainer
from gvae_cli.training.parallel import World
from gvae_cli.training.vae_learner import VaeLearner

MOVABLE = ("data.source", "data.labels", "train.perceptual_weights")


def take_in(trainer: Trainer[VaeLearner], run: Run, given: Path | None, world: World) -> None:
    """Data that was `given` from memory, now or to an earlier run, goes in the run's folder, for later commands."""
    config = trainer.plan.config

    def kept(name: str) -> str:
        path, target = Path(name), run.folder.resolve() / Path(name).name
        if path.name not in GIVEN or path.parent not in (given, config.parent and Path(config.parent).parent):
            return name
        if world.writes and not target.exists():  # On resuming, it has proved to be the same.
            place: Callable[[Path, Path], object] = shutil.copytree if path.is_dir() else shutil.copyfile
            (shutil.move if path.parent == given else place)(path, target)
        return str(target)

    data = config.data.model_copy(
        update={"source": kept(config.data.source), "labels": tuple(map(kept, config.data.labels))}
    )
    trainer.plan = trainer.learner.plan = replace(trainer.plan, config=config.model_copy(update={"data": data}))


def start(
    plan: Callable[[], Plan], out: Path | None, world: World, given: Path | None, parent: GuidedVae | None = None
) -> tuple[Trainer[VaeLearner], Run]:
    """Nothing is written until the settings, the data and the model have all proved sound."""
    if out is not None:
        world.from_writer(lambda: require_vacant(out))
    trainer = Trainer(plan(), world, partial(VaeLearner, parent=parent))
    run = world.from_writer(lambda: Run.create(out, trainer.plan.config))
    take_in(trainer, run, given, world)
    trainer.save(run)
    return trainer, run


def find_resumable(out: Path | None) -> tuple[Run, Header]:
    if out is None:
        for path, header in newest_first(RESUME):
            if not header.finished:
                return Run(path.parent), header
        raise UserError(f"No run under {RUNS}/ is unfinished. Name a run's folder with --out.")
    if not (out / RESUME).is_file():
        elsewhere = ", in another --out" * ((out / CHECKPOINT).exists() and not is_stillborn(out))
        raise UserError(f"{out} holds no {RESUME}. Leave out --resume to start a run{elsewhere}.")
    return Run(out), read_header(out / RESUME)


def stored_plan(run: Run, header: Header, settings: Settings) -> Plan:
    """From what the run holds, and no defaults. `settings` may repeat its own, or say where its files have moved."""
    stored = header.config.plain()
    if "name" in settings.get("backbone", {}) and shareable_name(settings["backbone"]["name"]) == shareable_name(
        header.config.backbone.name
    ):
        stored["backbone"]["name"] = settings["backbone"]["name"]
    wanted: Settings = merged(stored, settings) | ({"guide": {}} if settings.get("guide") == {} else {})
    config = complete(wanted, parts_in(wanted))
    before, after = (dict(flattened(each.shareable().plain())) for each in (header.config, config))
    for key in before | after:
        if before.get(key) != after.get(key) and key not in MOVABLE:
            raise UserError(
                f"{run.folder} was started with {key}={before.get(key)}, not {after.get(key)}. "
                "A resumed run keeps its settings: leave the change out, or start a new run."
            )
    config = with_weights_located(config).model_copy(update={"data": located(config.data)})
    data = as_recorded(load_data(config.data, header.preprocess, header.data.attributes), run.checkpoint, header)
    for what, is_same in {"examples": has_own_examples, "split": has_own_split, "labels": has_own_labels}.items():
        if not is_same(header, data):
            raise UserError(
                f"The data has changed since {run.folder} was started, in its {what}. Restore it, or start a new run."
            )
    return Plan(config, data, header.data, header.origins)


def resume(asked: Layer, out: Path | None, world: World, given: Path | None) -> tuple[Trainer[VaeLearner], Run]:
    run, header = world.from_writer(lambda: find_resumable(out))
    trainer = Trainer(stored_plan(run, header, asked.settings), world, VaeLearner)
    take_in(trainer, run, given, world)
    trainer.restore(run)
    return trainer, run
