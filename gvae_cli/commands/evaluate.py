"""gvae eval"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gvae_cli.commands.console import say, say_findings
from gvae_cli.commands.options import Code, Data, Device, Force, Json, Labels, words


def evaluate(
    checkpoint: Annotated[str | None, Argument(metavar="[CKPT]", help="A checkpoint or a run folder.")] = None,
    data: Data = None,
    labels: Labels = None,
    metrics: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Any of elbo, z-diff, factor, sap, mig, dci, disentanglement, probes, audit."),
    ] = None,
    report: Annotated[Path | None, Option(help="Also write a self-contained .html page.")] = None,
    latents: Annotated[Path | None, Option(help="In place of CKPT: any model's latents (.csv, .npy or .npz).")] = None,
    factors: Annotated[Path | None, Option(help="The factors that go with --latents.")] = None,
    force: Force = False,
    backbone: Code = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Measure a model on held-out images, and audit its dials."""
    from gvae_cli import api

    if latents and not (checkpoint or report or data):
        from gvae_cli.api.measuring import as_findings
        from gvae_cli.evaluation.elsewhere import score_files

        found = as_findings(score_files(latents, factors, words(metrics)))
    elif checkpoint and not (latents or factors):
        model = api.load(checkpoint, device, backbone)
        found = model.evaluate(data, labels or None, metrics=words(metrics), report=report, force=force)
    else:
        raise api.UserError("Give CKPT, or else only --latents FILE and --factors FILE.")
    say_findings(found, as_json)
    if report and not as_json:
        say(f"Report: {report}")
