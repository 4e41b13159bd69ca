"""Starts a run, or takes one up again."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from gvae_cli.core import Settings, UserError
from gvae_cli.engine.checkpoint import Header, read_header
from gvae_cli.engine.loop import Trainer
from gvae_cli.engine.plan import make_plan
from gvae_cli.engine.runs import RESUME, RUNS, Run, newest_first, require_vacant
from gvae_cli.engine.settings import flattened, merged


def start(settings: Settings, out: Path | None, device: torch.device) -> tuple[Trainer, Run]:
    """Nothing is written until the settings, the data and the model have all proved sound."""
    if out is not None:
        require_vacant(out)
    trainer = Trainer(make_plan(settings), device)
    run = Run.create(out, trainer.plan.config)
    trainer.save(run)
    run.write_config(trainer.plan.config)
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


def resume(settings: Settings, out: Path | None, device: torch.device) -> tuple[Trainer, Run]:
    """`settings` may repeat the run's own, or say where its data has moved to, but may change nothing else."""
    run, header = find_resumable(out)
    stored = header.config.plain()
    wanted = merged(stored, settings) | ({"guide": {}} if settings.get("guide") == {} else {})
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
    trainer = Trainer(plan, device)
    if trainer.fingerprint != header.fingerprint:
        raise UserError(f"The data has changed since {run.folder} was started. Restore it, or start a new run.")
    trainer.updater.restore(load_file(run.resume))
    trainer.step, trainer.seconds = header.step, header.seconds
    return trainer, run
