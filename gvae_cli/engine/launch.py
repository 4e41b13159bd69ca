"""Starts a run, or takes one up again."""

from pathlib import Path

from gvae_cli.core import Settings, UserError
from gvae_cli.engine.backbones import shareable_name
from gvae_cli.engine.checkpoint import Header, read_header
from gvae_cli.engine.loop import Trainer
from gvae_cli.engine.parallel import World
from gvae_cli.engine.plan import make_plan
from gvae_cli.engine.runs import RESUME, RUNS, Run, newest_first, require_vacant
from gvae_cli.engine.settings import flattened, merged


def start(settings: Settings, out: Path | None, world: World) -> tuple[Trainer, Run]:
    """Nothing is written until the settings, the data and the model have all proved sound."""
    if out is not None:
        world.from_writer(lambda: require_vacant(out))
    trainer = Trainer(make_plan(settings), world)
    run = world.from_writer(lambda: Run.create(out, trainer.plan.config))
    trainer.save(run)
    return trainer, run


def find_resumable(out: Path | None) -> tuple[Run, Header]:
    if out is None:
        for path, header in newest_first(RESUME):
            if not header.finished:
                return Run(path.parent), header
        raise UserError(f"No run under {RUNS}/ is unfinished. Name a run's folder with --out.")
    if not (out / RESUME).is_file():
        raise UserError(f"{out} holds no {RESUME}. Leave out --resume to start a run.")
    return Run(out), read_header(out / RESUME)


def resume(settings: Settings, out: Path | None, world: World) -> tuple[Trainer, Run]:
    """`settings` may repeat the run's own, or say where its data has moved to, but may change nothing else."""
    run, header = world.from_writer(lambda: find_resumable(out))
    stored = header.config.plain()
    if "name" in settings.get("backbone", {}) and shareable_name(settings["backbone"]["name"]) == shareable_name(
        header.config.backbone.name
    ):
        stored["backbone"]["name"] = settings["backbone"]["name"]
    wanted: Settings = merged(stored, settings) | ({"guide": {}} if settings.get("guide") == {} else {})
    plan = make_plan(wanted)
    before, after = (
        dict(flattened(header.config.shareable().plain())),
        dict(flattened(plan.config.shareable().plain())),
    )
    for key in before | after:
        if before.get(key) != after.get(key) and key not in ("data.source", "data.labels"):
            raise UserError(
                f"{run.folder} was started with {key}={before.get(key)}, not {after.get(key)}. "
                "A resumed run keeps its settings: leave the change out, or start a new run."
            )
    trainer = Trainer(plan, world)
    if trainer.fingerprint != header.fingerprint:
        raise UserError(f"The data has changed since {run.folder} was started. Restore it, or start a new run.")
    trainer.restore(run)
    return trainer, run
