"""A whole run: settle it, train, measure, and draw."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from gvae_cli.api.ending import Ending, end_run
from gvae_cli.api.model import Model
from gvae_cli.api.request import request
from gvae_cli.core import Settings
from gvae_cli.core.errors import aloud
from gvae_cli.evaluation.validation import validator_for
from gvae_cli.model.trained import Trained
from gvae_cli.render.audit_text import verdicts
from gvae_cli.render.findings import warnings_of
from gvae_cli.storage.checkpoint import read_header
from gvae_cli.storage.examples import write_record
from gvae_cli.storage.runs import Run
from gvae_cli.training import launch
from gvae_cli.training.loop import Report, Trainer
from gvae_cli.training.parallel import join_world
from gvae_cli.training.vae_learner import VaeLearner


class Watcher:
    """Told how a run is going. This one speaks only of what went wrong."""

    def started(self, trainer: Trainer[VaeLearner], run: Run, validates: bool) -> None:
        pass

    def reported(self, report: Report) -> None:
        pass

    def finished(self, ending: Ending) -> None:
        for warning in warnings_of(ending.metrics):
            aloud(warning)
        for verdict in verdicts(ending.metrics["audit"]):
            if verdict.grade != "works":
                aloud(f"Dial '{verdict.dial}': {verdict.grade}. {verdict.explained}")


def train(
    data: str | Path | None = None,
    *,
    guide: str | Sequence[str] | None = None,
    config: str | Path | None = None,
    options: Settings | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    device: str = "auto",
    watcher: Watcher | None = None,
    **arguments: Any,
) -> Model:
    """Train a model, as `gvae train` does.

    Other keywords are that command's flags, such as `backbone`, `latent_dim` and `steps`. `options` holds
    what `--opt` would, as in `{"train.warmup": 0.1}`.
    """
    watcher = watcher or Watcher()
    asked = request(
        {"data": data} | arguments, guide, Path(config) if config else None, options or {}, fresh=not resume
    )
    begin = launch.resume if resume else launch.start
    with join_world(device) as world:
        trainer, run = begin(asked, Path(out).expanduser() if out else None, world)
        validator = validator_for(trainer.plan, trainer.learner.network, world.device, world.size)
        with run.locked() if world.writes else nullcontext():
            if world.writes:
                run.write_config(trainer.plan.config)
                write_record(run.folder, trainer.plan)
                watcher.started(trainer, run, validates=validator is not None)
            trainer.fit(run, watcher.reported, validator)
        header, weights = world.from_writer(lambda: (read_header(run.checkpoint), load_file(run.checkpoint)))
    model = Model(Trained(run.checkpoint, header, weights, world.device))
    if world.writes:
        watcher.finished(end_run(model.trained, trainer.plan.data, run))
    return model
