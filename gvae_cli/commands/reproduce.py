"""gvae reproduce"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from gvae_cli.commands.console import note, say, say_json, say_table
from gvae_cli.commands.options import Device, Force, Json

if TYPE_CHECKING:
    from gvae_cli.reproduce.study import Study


def roughly(seconds: float) -> str:
    for unit, name in ((86_400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * unit:
            return f"{seconds / unit:,.0f} {name}"
    return f"{seconds:.0f} s"


def say_forecast(study: "Study") -> list[dict[str, Any]]:
    lines = study.forecast()
    note(study.title, style="bold")
    for line in lines:
        left = f", about {roughly(line['seconds'])} to go" if line["seconds"] else ""
        note(f"  {line['name']}: {line['finished']} of {line['runs']} finished{left}")
    if seconds := sum(line["seconds"] for line in lines):
        note(f"Training will take about {roughly(seconds)} on {study.device}; measuring and drawing come on top.")
    return lines


def carry_out(study: "Study") -> None:
    from gvae_cli.commands.progress import Progress
    from gvae_cli.training.signals import Interrupted

    jobs = list(study.jobs())
    for number, (line, job) in enumerate(jobs, 1):
        if job.steps_left():
            note(f"Run {number} of {len(jobs)}: {line.name}, seed {job.plan.config.seed}")
            try:
                with Progress(note) as progress:
                    progress.show()
                    job.train(progress.reported)
            except Interrupted as stop:
                note("Stopped, and saved. Repeat the command to go on.")
                raise Exit(128 + stop.signal) from stop
        study.metrics(job)


def reproduce(
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="As in table1 or figure2, or a .toml file. Default: list them.")
    ] = None,
    seeds: Annotated[int | None, Option(min=1, max=100, help="Runs of each row. Default: the experiment's.")] = None,
    recipe: Annotated[str, Option(metavar="fast|paper", help="Small and short, or as published.")] = "fast",
    steps: Annotated[int | None, Option(help="The budget of every run.")] = None,
    data: Annotated[str | None, Option(metavar="NAME|PATH", help="In place of the experiment's data.")] = None,
    features: Annotated[str | None, Option(help="FID's network, as for `gvae fid`.")] = None,
    weights: Annotated[Path | None, Option(help="A local copy of that network's weights.")] = None,
    opt: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="A setting, for every row.")] = None,
    out: Annotated[Path, Option(help="The folder for the runs and the results.")] = Path("reproduction"),
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would run, and stop.")] = False,
    force: Force = False,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Run one of the paper's tables or figures."""
    from gvae_cli.config.plan import recipe_in
    from gvae_cli.config.settings import merged, nested, parse_option
    from gvae_cli.data.outputs import Outputs
    from gvae_cli.model.devices import pick_device
    from gvae_cli.reproduce import experiment, report
    from gvae_cli.reproduce.study import Study

    if name is None:
        titles = {each: experiment.read(path).title for each, path in experiment.built_in().items()}
        return say_json(titles) if as_json else say_table("Experiments", ("", ""), titles.items())

    flags = {"train.steps": steps, "data.source": data, "measure.features": features, "measure.weights": weights}
    given = {key: value for key, value in flags.items() if value is not None} | dict(map(parse_option, opt or []))
    changes, chosen = merged(*(nested(*pair) for pair in given.items())), recipe_in({"recipe": recipe}, "fast")
    studies = {
        each: Study(found, chosen, seeds, changes, out, pick_device(device))
        for each, found in experiment.find(name).items()
    }
    sources = [job.plan.config.data for study in studies.values() for _, job in study.jobs()]
    outputs = Outputs([path for each in sources for path in (each.source, *each.labels)], force)
    files = {
        each: report.paths_for(study, out, each if chosen == "fast" else f"{each}-{chosen}")
        for each, study in studies.items()
    }
    outputs.check(path for paths in files.values() for path in paths)
    results: dict[str, Any] = {each: say_forecast(study) for each, study in studies.items()}
    if dry_run:
        studies.clear()
    for each, study in studies.items():
        carry_out(study)
        results[each] = study.results()
        with outputs.writing((paths := files[each])[0], paths):
            report.write(study, results[each], paths)
        if study.measure and not as_json:
            table = report.narrow(study.experiment, results[each])
            say_table(table.title, table.header, table.rows)
        (note if as_json else say)(f"Wrote {', '.join(map(str, paths))}")
    if as_json:
        say_json(results)
