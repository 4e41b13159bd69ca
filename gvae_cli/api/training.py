"""A whole run: settle it, train, measure, and draw."""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from gvae_cli.api.model import Model
from gvae_cli.api.request import request
from gvae_cli.core import Settings
from gvae_cli.data.files import atomic
from gvae_cli.engine import launch
from gvae_cli.engine.checkpoint import read_header
from gvae_cli.engine.loop import Report, Trainer
from gvae_cli.engine.parallel import join_world
from gvae_cli.engine.runs import Run
from gvae_cli.engine.trained import Trained
from gvae_cli.evaluation.heldout import held_out
from gvae_cli.render import pictures, traversal


class Watcher:
    """Told how a run is going. This one says nothing."""

    def started(self, trainer: Trainer, run: Run) -> None:
        pass

    def reported(self, report: Report) -> None:
        pass

    def finished(self, figures: Settings, picture: Path) -> None:
        pass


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
    settings = request(
        {"data": data} | arguments, guide, Path(config) if config else None, options or {}, fresh=not resume
    )
    begin = launch.resume if resume else launch.start
    with join_world(device) as world:
        trainer, run = begin(settings, Path(out) if out else None, world)
        with run.locked() if world.writes else nullcontext():
            if world.writes:
                run.write_config(trainer.plan.config)
                run.rewind(trainer.step)
                watcher.started(trainer, run)
            trainer.fit(run, watcher.reported)
        header, weights = world.from_writer(lambda: (read_header(run.checkpoint), load_file(run.checkpoint)))
    model = Model(Trained(run.checkpoint, header, weights, world.device))
    if world.writes:
        figures = held_out(model.trained, trainer.plan.data)
        with atomic(run.folder / "heldout.json") as temporary:
            temporary.write_text(json.dumps(figures, indent=2))
        start = traversal.real_starting_points(model.trained, trainer.plan.data)
        panels = traversal.traversal(model.trained, start, traversal.shown_by_default(model.trained))
        pictures.save(panels, model.preprocess, picture := run.folder / "traversal.png")
        watcher.finished(figures, picture)
    return model
