"""gvae fid"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gvae_cli.commands.console import say_findings
from gvae_cli.commands.options import Code, Data, Device, Json, Labels, Seed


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
    arguments = {name: value for name, value in locals().items() if name != "as_json" and value is not None}
    from gvae_cli import api

    say_findings(api.fid(**arguments), as_json)
