"""gvae eval"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gvae_cli.commands.console import say, say_json, say_table
from gvae_cli.commands.options import Code, Data, Device, Force, Json, Labels, check_suffix, words
from gvae_cli.commands.verdicts import say_verdicts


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
    from gvae_cli.api.datasets import data_for, say_what_is_scored
    from gvae_cli.api.outputs import outputs_for
    from gvae_cli.evaluation import elsewhere
    from gvae_cli.evaluation.suite import Suite, wanted_metrics
    from gvae_cli.render import audit_text, findings
    from gvae_cli.render.report import write_report

    if latents and not (checkpoint or report or data):
        result = elsewhere.score_files(latents, factors, words(metrics))
    elif checkpoint and not (latents or factors):
        wanted = wanted_metrics(words(metrics))
        if report:
            check_suffix(report, ".html")
        trained = api.load(checkpoint, device, backbone).trained
        (outputs := outputs_for(trained, [data, *(labels or [])], force)).check(filter(None, [report]))
        dataset = data_for(trained, data, labels)
        say_what_is_scored(trained, dataset)
        result = Suite(trained, dataset).run(wanted)
        if report:
            with outputs.writing(report):
                write_report(report, trained, dataset, result)
    else:
        raise api.UserError("Give CKPT, or else only --latents FILE and --factors FILE.")
    if as_json:
        say_json(result)
        return
    tables, audit = list(findings.tables(result)), result.get("audit", {})
    tables += [table for name in audit.get("dials", ()) for table in audit_text.dial_tables(name, audit)]
    for table in [*tables, *audit_text.shared_tables(audit)]:
        say_table(table.title, table.header, table.rows)
    say_verdicts(audit)
    if report:
        say(f"Report: {report}")
