"""gvae fewshot"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from gvae_cli.commands.console import note, say, say_findings, say_json
from gvae_cli.commands.options import Code, Device, Force, Json, Seed, words

if TYPE_CHECKING:
    from collections.abc import Callable

    from pandas import DataFrame

    from gvae_cli.data.outputs import Outputs


def fewshot(
    checkpoint: Annotated[
        str | None,
        Argument(metavar="[CKPT]", help="Default: a run that suits; else an encoder for photographs, or a new run."),
    ] = None,
    ways: Annotated[list[str] | None, Option(metavar="N,...", help="Classes in an episode. Default: 5,20.")] = None,
    shots: Annotated[list[str] | None, Option(metavar="K,...", help="Examples of each. Default: 1,5.")] = None,
    data: Annotated[str, Option(metavar="NAME|PATH", help="omniglot, glyphs, or a folder of classes.")] = "omniglot",
    protocol: Annotated[str, Option(metavar="vinyals|lake|learn2learn", help="How Omniglot is split.")] = "vinyals",
    split: Annotated[str, Option(metavar="test|validation", help="Which classes to score.")] = "test",
    episodes: Annotated[int, Option(min=2, max=100_000)] = 1000,
    pixels: Annotated[bool, Option("--pixels", help="Score the raw-pixel baseline alone.")] = False,
    encoder: Annotated[
        str | None, Option(metavar="timm:NAME", help="A pretrained network, in place of CKPT. Nothing is trained.")
    ] = None,
    weights: Annotated[Path | None, Option(help="A local copy of that network's weights.")] = None,
    crop: Annotated[str | None, Option(metavar="N|HxW", help="With no CKPT: use only the images' centres.")] = None,
    opt: Annotated[
        list[str] | None, Option(metavar="data.KEY=VALUE", help="With no CKPT: how the files are read.")
    ] = None,
    steps: Annotated[int | None, Option(help="The budget, if a model has to be trained.")] = None,
    support: Annotated[Path | None, Option(help="Your examples, in a folder for each class.")] = None,
    query: Annotated[Path | None, Option(help="A folder of images to label from --support.")] = None,
    out: Annotated[Path | None, Option(help="Where those labels go. Default: predictions.csv.")] = None,
    seed: Seed = 0,
    force: Force = False,
    backbone: Code = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Classify new classes from a few examples of each."""
    from gvae_cli import api
    from gvae_cli.api.few_shot import require_one_network
    from gvae_cli.api.outputs import outputs_for
    from gvae_cli.commands.progress import Progress
    from gvae_cli.config.settings import parse_option
    from gvae_cli.data.outputs import Outputs

    options = dict(map(parse_option, opt or []))
    if support or query:
        if not (support and query):
            raise api.UserError("To label your own images, give --support DIR and --query DIR together.")
        require_one_network(checkpoint, encoder, weights, crop, options)
        model = api.load(checkpoint, device, backbone) if checkpoint else None
        label = partial(api.classify, encoder=encoder, weights=weights, crop=crop, options=options, device=device)
        outputs = outputs_for(model.trained, [support, query], force) if model else Outputs([support, query], force)
        labels = partial(model.classify if model else label, support, query)
        return label_queries(labels, outputs, out or Path("predictions.csv"), as_json)
    if out:
        raise api.UserError("--out takes the labels of --query. To keep the scores, add --json and redirect them.")
    with Progress(note) as progress:
        found = api.fewshot(
            checkpoint,
            ways=words(ways),
            shots=words(shots),
            data=data,
            protocol=protocol,
            split=split,
            episodes=episodes,
            pixels=pixels,
            encoder=encoder,
            weights=weights,
            crop=crop,
            options=options,
            steps=steps,
            seed=seed,
            backbone=backbone,
            device=device,
            watcher=progress,
        )
    say_findings(found, as_json)


def label_queries(label: "Callable[[], DataFrame]", outputs: "Outputs", out: Path, as_json: bool) -> None:
    from gvae_cli.data.files import check_suffix
    from gvae_cli.render.exports import write_predictions

    check_suffix(out, ".csv")
    with outputs.writing(out):
        table = label()
        write_predictions(out, table)
    if as_json:
        say_json({"out": str(out), "predictions": table.to_dict("records")})
    else:
        say(f"Wrote the classes of {len(table):,} images to {out}")
