"""gvae train"""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gvae_cli.commands.console import note, say, say_json, say_passages
from gvae_cli.commands.options import Device, Json, assignments


def flag(panel: str, text: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, show_default=False, **more)


def train(
    data: Annotated[
        str | None,
        flag(
            "Data", "A named set (see `gvae list`), images, an array or a table. Default: shapes.", metavar="NAME|PATH"
        ),
    ] = None,
    labels: Annotated[
        list[Path] | None,
        flag("Data", "A CSV, TSV, xlsx, Parquet or JSON table, joined by file name; repeat it.", metavar="TABLE"),
    ] = None,
    attrs: Annotated[str | None, flag("Data", "The attributes that get dials.", metavar="A,B")] = None,
    types: Annotated[
        list[str] | None,
        flag("Data", "Override a column's kind: binary, categorical or continuous.", "--type", metavar="NAME=KIND"),
    ] = None,
    group: Annotated[
        str | None, flag("Data", "Keep each of this column's groups on one side of the split.", metavar="COLUMN")
    ] = None,
    split_column: Annotated[
        str | None,
        flag(
            "Data", "A column of train, val and test; or the values to hold out, as in site=B.", metavar="COLUMN[=A,B]"
        ),
    ] = None,
    classes: Annotated[str | None, flag("Data", "Keep only these classes.", metavar="A,B")] = None,
    crop: Annotated[
        str | None, flag("Data", "Use only this many central pixels, before any resizing.", metavar="N|HxW")
    ] = None,
    image_size: Annotated[str | None, flag("Data", "Resize the images.", metavar="N|HxW")] = None,
    backbone: Annotated[
        str | None, flag("Model", "See `gvae list`; or timm:NAME, or file.py:Class. Default: by the data.")
    ] = None,
    guide: Annotated[
        list[str] | None,
        flag(
            "Model",
            "unsupervised, supervised or none; repeat it to stack guides. "
            "Default: unsupervised, or supervised with --labels or --attrs.",
        ),
    ] = None,
    objective: Annotated[str | None, flag("Model", "See `gvae list`. Default: vae.")] = None,
    deform: Annotated[str | None, flag("Model", "Any of rotation, scale, x, y, shear; or none.", metavar="A,B")] = None,
    latent_dim: Annotated[int | None, flag("Model", "The number of latents.")] = None,
    recipe: Annotated[
        str | None, flag("Model", "Our best, or the paper's method. Default: fast.", metavar="fast|paper")
    ] = None,
    preset: Annotated[
        str | None, flag("Model", "The defaults for a kind of data; see `gvae list`. Default: by the data.")
    ] = None,
    steps: Annotated[int | None, flag("Training", "A budget in steps.")] = None,
    epochs: Annotated[float | None, flag("Training", "A budget in passes over the data.")] = None,
    minutes: Annotated[float | None, flag("Training", "A budget in time.")] = None,
    batch_size: Annotated[int | None, flag("Training", "Images, or sets of them, in a step.")] = None,
    lr: Annotated[float | None, flag("Training", "The peak learning rate.")] = None,
    seed: Annotated[int | None, flag("Training", "Default: 0.")] = None,
    config: Annotated[Path | None, Option(help="Settings from a TOML file, such as a run's config.toml.")] = None,
    opt: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Any setting, as in train.warmup=0.1.")] = None,
    out: Annotated[Path | None, Option(help="The run's folder. Default: a new one under runs/.")] = None,
    from_: Annotated[
        str | None,
        Option("--from", metavar="CKPT", help="Start from this model: for longer, or on new data or attributes."),
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Continue --out, or else the newest unfinished run.")] = False,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Train a model with named dials."""
    labels = labels or None
    arguments = {name: value for name, value in locals().items() if name not in ("opt", "types", "as_json")}
    from gvae_cli import api
    from gvae_cli.api.datasets import own_config
    from gvae_cli.commands.progress import Progress
    from gvae_cli.config.schema import split_own
    from gvae_cli.config.settings import parse_option
    from gvae_cli.render.audit_text import said
    from gvae_cli.render.findings import held_out_table, remarks

    options = dict(map(parse_option, opt or []))
    if types:
        options["data.types"] = assignments(types, "--type takes NAME=KIND, as in age=continuous")
    default_data = not (data or config or resume or from_ or "data.source" in options)
    with Progress(note if as_json else say, default_data) as progress:
        model = api.train(**arguments, options=options, watcher=progress)
    if (ending := progress.ending) is None:  # Under torchrun, only the first process reports.
        return
    header = model.trained.header
    if as_json:
        for remark in remarks(ending.metrics):
            note(remark)
        say_json(
            {
                "checkpoint": str(model.path),
                "steps": header.step,
                "seconds": header.seconds,
                "preset": header.config.preset,
                "held_out": ending.metrics,
            }
        )
        return
    metrics = ending.metrics
    say_passages([held_out_table(metrics, metrics["checked"]), *remarks(metrics), *said(metrics["audit"])])
    for name, path in ending.pictures.items():
        say(f"{name}: {path}")
    run = shlex.join([str(model.path.parent), *(["--backbone", backbone] if backbone and split_own(backbone) else [])])
    if header.data.set_size > 1 and (own := own_config(model.trained)):
        protocol = "lake" if own.protocol.startswith("minimal") else own.protocol
        flags = f" --protocol {protocol}" * (protocol != "vinyals") + " --split validation" * (own.holdout != "test")
        return say(f"Next: gvae fewshot {run} --data {shlex.quote(own.source)}{flags}")
    say(f"Next: gvae traverse {run} --dim 1 --out dial.gif")
