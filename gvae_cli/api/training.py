"""A whole run: settle it, train, measure, and draw."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from gvae_cli.api.continuing import inherited, open_parent, plan_after
from gvae_cli.api.ending import end_run
from gvae_cli.api.given import as_files
from gvae_cli.api.model import Model
from gvae_cli.api.request import request
from gvae_cli.api.watching import ProgressLine, Watcher
from gvae_cli.config.plan import make_plan
from gvae_cli.config.settings import Layer
from gvae_cli.core import Settings
from gvae_cli.evaluation.validation import validator_for
from gvae_cli.model.trained import Trained
from gvae_cli.storage.examples import write_record
from gvae_cli.storage.header import read_header
from gvae_cli.storage.runs import Run
from gvae_cli.training import launch
from gvae_cli.training.loop import Trainer
from gvae_cli.training.parallel import World, join_world
from gvae_cli.training.vae_learner import VaeLearner


def begin(
    ask: Callable[..., Layer], out: Path | None, world: World, given: Path | None
) -> tuple[Trainer[VaeLearner], Run]:
    """A new run. `ask` gives the user's settings, over any that are inherited."""
    asked, cuda = ask(), world.device.type == "cuda"
    if not asked.settings.get("parent"):
        return launch.start(partial(make_plan, asked, cuda=cuda), out, world, given)
    parent = open_parent(asked.settings["parent"])
    plan = partial(plan_after, parent, ask(inherited(parent, asked.settings)), cuda)
    return launch.start(plan, out, world, given, parent.network)


def train(
    data: Any = None,
    labels: Any = None,
    *,
    guide: str | Sequence[str] | None = None,
    config: str | Path | None = None,
    options: Settings | None = None,
    from_: Model | str | Path | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    device: str = "auto",
    watcher: Watcher | None = None,
    **arguments: Any,
) -> Model:
    """Train a model, as `gvae train` does.

    `data` is a path, an array, a tensor, a Dataset or a DataFrame, and `labels` a path, a mapping or a DataFrame. Other
    keywords are that command's flags, such as `attrs`, `latent_dim` and `steps`. `options` holds what `--opt` would, as
    in `{"train.warmup": 0.1}`.
    """
    folder = Path(out).expanduser() if out else None
    with join_world(device) as world, ProgressLine() as line:
        with as_files(data, labels) as given:
            named = {
                "data": given.source,
                "labels": given.labels,
                "parent": from_.path if isinstance(from_, Model) else from_,
            }
            if given.attrs and not arguments.get("attrs"):
                aside = (arguments.get("group"), str(arguments.get("split_column")).partition("=")[0])
                arguments["attrs"] = [name for name in given.attrs if name not in aside]
            ask = partial(
                request, named | arguments, guide, Path(config) if config else None, options or {}, not resume
            )
            trainer, run = (
                launch.resume(ask(), folder, world, given.folder) if resume else begin(ask, folder, world, given.folder)
            )
        validator, watcher = (
            validator_for(trainer.plan, trainer.learner.network, world.device, world.size),
            watcher or line,
        )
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
