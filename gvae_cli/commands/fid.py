"""gvae fid"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gvae_cli.commands.console import note, say_json, say_table
from gvae_cli.commands.options import Code, Data, Device, Json, Labels, Seed, words


def fid(
    first: Annotated[str, Argument(metavar="CKPT|DIR", help="A checkpoint, or a folder of real images.")],
    second: Annotated[Path | None, Argument(metavar="[DIR]", help="A folder to compare with the first.")] = None,
    pair: Annotated[str | None, Option(metavar="A,B", help="Score interpolations between two classes.")] = None,
    data: Data = None,
    labels: Labels = None,
    count: Annotated[int, Option("-n", "--count", min=2, help="The most images on each side, for CKPT.")] = 10_000,
    features: Annotated[str, Option(help="The standard Inception, or timm:NAME.")] = "inception-v3-compat",
    weights: Annotated[Path | None, Option(help="A local copy of that network's weights.")] = None,
    seed: Seed = 0,
    backbone: Code = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Score samples, interpolations or a folder against real images, by FID and KID."""
    from gvae_cli import api
    from gvae_cli.api.datasets import data_for
    from gvae_cli.evaluation import fid as scoring
    from gvae_cli.evaluation.features import Features
    from gvae_cli.model.devices import pick_device

    about: dict[str, object] = {}
    if second is None:
        trained = api.load(first, device, backbone).trained
        classes = words([pair or ""])
        dataset = data_for(trained, data, labels)
        real, other = scoring.model_sides(trained, dataset, classes, count, seed)
        about = {"checked": dataset.checked, "left_out": len(dataset.trained_on)}
        what = f"interpolations between {' and '.join(classes)}" if classes else "samples"
    elif pair or data:
        raise api.UserError("--pair and --data go with a checkpoint, not with two folders.")
    else:
        (real, other), what = scoring.in_folders(Path(first).expanduser(), second), str(second)
    network = Features(features, weights, pick_device(device))
    result = scoring.compare(network, network.cached(real), network.cached(other) if second else network(other))
    result |= about | {"scored": what, "weights": weights.name if weights else "published"}
    if as_json:
        say_json(result)
        return
    rows = [
        ("FID", f"{result['fid']:z.2f}"),
        ("KID", f"{result['kid']:.5f} ± {result['kid_std']:.5f} over subsets of {result['kid_subset_size']:,}"),
        ("Network", f"{result['network']} ({result['weights']} weights, {result['features']:,} features)"),
        ("Images", "{:,} real, {:,} scored".format(*result["images"])),
    ]
    say_table(f"Real images against {what}", ("", ""), rows)
    if "note" in result:
        note(result["note"])
