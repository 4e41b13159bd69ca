"""gvae fewshot"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gvae_cli.commands.console import note, say, say_json, say_table
from gvae_cli.commands.options import Code, Device, Force, Json, Seed, check_suffix, words

if TYPE_CHECKING:
    from gvae_cli.api import Model


def numbers(flag: str, given: list[str] | None, least: int, default: list[int]) -> list[int]:
    from gvae_cli.core import UserError

    if not all(word.isdecimal() and int(word) >= least for word in words(given)):
        raise UserError(f"{flag} takes whole numbers from {least} up, as in {flag} 5,20.")
    return list(dict.fromkeys(map(int, words(given)))) or default


def say_scores(result: dict[str, Any]) -> None:
    cells = result["pixels"]
    rows = [
        (name, *(f"{100 * cell['accuracy']:.2f} ± {100 * cell['interval']:.2f}" for cell in result[name]))
        for name in ("model", "pixels")
        if name in result
    ]
    protocol = f" ({result['protocol']})" if result["data"] == "omniglot" else ""
    title = f"Accuracy in % on {result['data']}{protocol}, with 95% intervals over {cells[0]['episodes']:,} episodes"
    say_table(title, ("", *(f"{cell['ways']}-way {cell['shots']}-shot" for cell in cells)), rows)


def fewshot(
    checkpoint: Annotated[
        str | None, Argument(metavar="[CKPT]", help="Default: the newest run that suits, or a new one.")
    ] = None,
    ways: Annotated[list[str] | None, Option(metavar="N,...", help="Classes in an episode. Default: 5,20.")] = None,
    shots: Annotated[list[str] | None, Option(metavar="K,...", help="Examples of each. Default: 1,5.")] = None,
    data: Annotated[str, Option(metavar="NAME|PATH", help="omniglot, glyphs, or a folder of classes.")] = "omniglot",
    protocol: Annotated[str, Option(metavar="vinyals|lake|learn2learn", help="How Omniglot is split.")] = "vinyals",
    split: Annotated[str, Option(metavar="test|validation", help="Which classes to score.")] = "test",
    episodes: Annotated[int, Option(min=2, max=100_000)] = 1000,
    pixels: Annotated[bool, Option("--pixels", help="Score the raw-pixel baseline alone.")] = False,
    steps: Annotated[int | None, Option(help="The budget, if a model has to be trained.")] = None,
    support: Annotated[Path | None, Option(help="Your examples, in a folder for each class.")] = None,
    query: Annotated[Path | None, Option(help="A folder of images to label from --support.")] = None,
    out: Annotated[Path, Option(help="Where those labels go.")] = Path("predictions.csv"),
    seed: Seed = 0,
    force: Force = False,
    backbone: Code = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Classify new classes from a few examples of each."""
    from gvae_cli import api
    from gvae_cli.api import fewshot as flow
    from gvae_cli.commands.progress import Progress
    from gvae_cli.core.errors import choose
    from gvae_cli.model.devices import pick_device

    if support or query:
        if not (checkpoint and support and query):
            raise api.UserError("To label your own images, give CKPT, --support DIR and --query DIR together.")
        return label_queries(api.load(checkpoint, device, backbone), support, query, out, force, as_json)

    protocol, chosen = choose("protocol", protocol, ("vinyals", "lake", "learn2learn")), pick_device(device)
    settings = flow.data_settings(data, protocol, choose("split", split, ("test", "validation")))
    lake = protocol == "lake"
    cells = numbers("--ways", ways, 2, [20] if lake else [5, 20]), numbers("--shots", shots, 1, [1] if lake else [1, 5])
    model = api.load(checkpoint, device, backbone) if checkpoint and not pixels else None
    task = flow.Task(flow.task_data(model, settings), protocol, *cells, episodes, seed)
    if model is None and not pixels:
        task.require_unseen(task.data.classes_in("train"))
        with Progress(note) as progress:
            model = flow.find_or_train(settings, device, progress, steps=steps)
        task = flow.Task(flow.task_data(model, settings), protocol, *cells, episodes, seed)
    if model is not None:
        task.require_unseen(flow.trained_classes(model))
    (say_json if as_json else say_scores)(flow.score_all(task, model, chosen))


def label_queries(model: "Model", support: Path, query: Path, out: Path, force: bool, as_json: bool) -> None:
    from gvae_cli.api.fewshot import predict
    from gvae_cli.api.outputs import outputs_for
    from gvae_cli.render.exports import inert_path, inert_text, write_csv

    check_suffix(out, ".csv")
    with outputs_for(model.trained, force=force).writing(out):
        table = predict(model, support, query)
        write_csv(out, table.assign(**{"id": table["id"].map(inert_path), "class": table["class"].map(inert_text)}))
    if as_json:
        say_json({"out": str(out), "predictions": table.to_dict("records")})
    else:
        say(f"Wrote the classes of {len(table):,} images to {out}")
