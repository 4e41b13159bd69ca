"""gvae compare"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gvae_cli.commands.console import say, say_findings
from gvae_cli.commands.options import Device, Force, Json


def compare(
    runs: Annotated[list[str], Argument(metavar="RUN RUN...", help="Two or more run folders.")],
    out: Annotated[Path, Option(help="A .png of their curves.")] = Path("comparison.png"),
    force: Force = False,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Put runs side by side: settings, held-out metrics, verdicts and curves."""
    from gvae_cli import api

    say_findings(found := api.compare(*runs, out=out, force=force, device=device), as_json)
    if found.picture and not as_json:
        say(f"Curves: {out}")
