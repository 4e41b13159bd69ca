"""Runs side by side, from what their folders record."""

import json
from collections.abc import Sequence
from pathlib import Path

from gvae_cli.api.datasets import data_for
from gvae_cli.api.ending import measured
from gvae_cli.api.model import Model, load
from gvae_cli.config.settings import flattened, read_settings
from gvae_cli.core import Results, Settings, UserError
from gvae_cli.core.errors import aloud
from gvae_cli.data.files import atomic, check_suffix
from gvae_cli.data.outputs import Outputs
from gvae_cli.render.comparison import passages
from gvae_cli.render.display import Findings
from gvae_cli.storage.header import Header, read_header
from gvae_cli.storage.runs import CONFIG, Run, ending_of, find_checkpoint, local_data

MOST_RUNS = 10


def names_of(paths: Sequence[Path]) -> list[str]:
    """As few of their last folders as tell them apart."""
    places = [path.parent if path.stem == "ckpt" else path for path in map(Path.resolve, paths)]
    for depth in range(1, max(len(each.parts) for each in places) + 1):
        if len(set(names := [Path(*each.parts[-depth:]).as_posix() for each in places])) == len(places):
            return names
    raise UserError("One run is given twice. Give two or more different ones.")


def settings_of(path: Path, header: Header) -> Settings:
    """By dotted key, with the paths that only a run's folder has."""
    settings = header.config.plain()
    if own := local_data(path, header):
        settings["data"] = own.model_dump(mode="json", exclude_none=True)
        settings["parent"] = read_settings(path.with_name(CONFIG)).get("parent")
    return dict(flattened(settings)) | {"guide": list(header.config.guide)}


def differing(runs: Sequence[Settings]) -> Settings:
    """A part's own keys are compared among the runs that have that part."""

    def values(key: str) -> set[str]:
        is_own = key.startswith(("guide.", "backbone.", "objective."))
        return {json.dumps(each.get(key)) for each in runs if key in each or not is_own}

    keys = dict.fromkeys(key for each in runs for key in each)
    return {key: [each.get(key) for each in runs] for key in keys if len(values(key)) > 1}


def metrics_of(path: Path, header: Header, device: str) -> Results | None:
    """Those that ended the run. Failing that they are measured now, if the data is at hand."""
    if found := ending_of(path, header):
        return found
    try:
        trained = load(path, device).trained
        return measured(trained, data_for(trained))
    except UserError as error:
        aloud(f"{path} has no metrics. {error}")
        return None


def is_same_test(first: Results, other: Results) -> bool:
    """Contents are known as a model saw them, so between sizes or crops the examples' names decide."""
    is_renamed = not first["names"] or first["names"] != other["names"]
    return first["contents"] == other["contents"] or (first["size"] != other["size"] and not is_renamed)


def letter_test_sets(runs: Sequence[Results]) -> None:
    """Gives each run a `test_set`: a letter, which those that were scored on the same examples share."""
    known: list[Results] = []
    for run in (each for each in runs if each["held_out"]):
        own = run["held_out"]["scored"]
        known += [] if any(is_same_test(each, own) for each in known) else [own]
        run["test_set"] = chr(ord("A") + next(at for at, each in enumerate(known) if is_same_test(each, own)))


def compare(
    *runs: Model | str | Path, out: str | Path | None = None, force: bool = False, device: str = "auto"
) -> Findings:
    """As `gvae compare`: the settings that differ, held-out metrics and verdicts. `picture` has the curves."""
    from gvae_cli.render.curves import overlaid  # matplotlib is slow to import.

    listed = [each for run in runs for each in (run if isinstance(run, list | tuple) else [run])]
    if not 2 <= len(listed) <= MOST_RUNS:
        raise UserError(f"Give 2 to {MOST_RUNS} runs to compare.")
    if out is not None:
        check_suffix(Path(out), ".png")
    paths = [each.path if isinstance(each, Model) else find_checkpoint(each) for each in listed]
    headers, names = list(map(read_header, paths)), names_of(paths)
    found: list[Results] = [
        {"name": name, "checkpoint": str(path), "test_set": None, "held_out": metrics_of(path, header, device)}
        | header.model_dump(include={"step", "seconds", "finished"})
        for name, path, header in zip(names, paths, headers, strict=True)
    ]
    letter_test_sets(found)
    letters = {each["test_set"] for each in found}
    result = {
        "runs": found,
        "settings": differing(list(map(settings_of, paths, headers))),
        "same_test_set": False if len(letters - {None}) > 1 else None if None in letters else True,
    }
    picture = overlaid(
        {
            name: Run(path.parent).history()
            for name, path, header in zip(names, paths, headers, strict=True)
            if local_data(path, header)
        }
    )
    if out is not None and picture is None:
        aloud("No curves are drawn, as none of these runs recorded any.")
    elif out is not None and picture is not None:
        with Outputs((), force).writing(file := Path(out).expanduser()), atomic(file) as temporary:
            picture.save(temporary)
    return Findings(result, passages(result), picture)
