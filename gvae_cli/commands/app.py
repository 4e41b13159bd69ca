"""The `gvae` command."""

import atexit
import gc
import io
import logging
import os
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer

from gvae_cli.commands import (
    compare,
    edit,
    encode,
    evaluate,
    explore,
    export,
    fewshot,
    fid,
    inspect,
    interpolate,
    listing,
    predict,
    reproduce,
    sample,
    train,
    traverse,
)
from gvae_cli.commands.console import Notes, note
from gvae_cli.text import inert

OUT_OF_MEMORY = (
    "Out of memory. Close other programs, or use another --device. In train, lower --batch-size or --image-size."
)

app = typer.Typer(
    help="Give a variational autoencoder named dials (Guided-VAE, Ding et al., CVPR 2020).",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def show_version(asked: bool) -> None:
    if asked:
        print(f"gvae {version('gvae')}")
        raise typer.Exit


@app.callback()
def setup(
    _: Annotated[bool, typer.Option("--version", help="Show the version.", callback=show_version)] = False,
) -> None:
    logger = logging.getLogger("gvae_cli")
    logger.setLevel(logging.INFO)
    logger.handlers = [Notes()]
    logger.propagate = False
    warnings.formatwarning = lambda message, category, *_: inert(f"{category.__name__}: {message}\n")


def at_home(value: Any) -> Any:
    """A shell leaves the `~` in `--out=~/x`, and Windows' leaves any."""
    if isinstance(value, list):
        return list(map(at_home, value))
    return value.expanduser() if isinstance(value, Path) else value


@cache
def import_engine() -> None:
    """torch's objects all live as long as the process, and searching them for garbage takes a third of its import."""
    gc.disable()
    try:
        import_module("gvae_cli.api")
    finally:
        gc.freeze()
        gc.enable()
    import_module("gvae_cli.model.devices").keep_freed_memory()


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """A user's mistake ends in a message and exit code 2, never in a traceback."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        if command is not inspect.inspect:
            import_engine()
        from gvae_cli.core.errors import UserError, is_out_of_memory
        from gvae_cli.training.signals import Interrupted

        try:
            command(**{name: at_home(value) for name, value in arguments.items()})
        except Interrupted as stop:
            note(str(stop))
            raise typer.Exit(128 + stop.signal) from stop
        except BrokenPipeError:
            raise
        except Exception as error:
            if not (isinstance(error, UserError | OSError) or is_out_of_memory(error)):
                raise
            note(f"Error: {OUT_OF_MEMORY if is_out_of_memory(error) else error}", style="red")
            raise typer.Exit(2) from error

    return run


for name, command in {
    "train": train.train,
    "traverse": traverse.traverse,
    "sample": sample.sample,
    "edit": edit.edit,
    "predict": predict.predict,
    "interpolate": interpolate.interpolate,
    "encode": encode.encode,
    "eval": evaluate.evaluate,
    "compare": compare.compare,
    "fid": fid.fid,
    "fewshot": fewshot.fewshot,
    "reproduce": reproduce.reproduce,
    "explore": explore.explore,
    "export": export.export,
    "inspect": inspect.inspect,
    "list": listing.listing,
}.items():
    app.command(name)(guarded(command))  # type: ignore[arg-type]


FILES = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom}


def leave(status: int) -> None:
    """Taking torch apart takes over a second, and with its objects frozen, Triton would report them as leaks."""
    gc.unfreeze()
    for file in [each for each in gc.get_objects() if type(each) in FILES]:  # A plug-in may have left one open.
        with suppress(OSError, ValueError):
            file.flush()
    os._exit(status)


def main() -> None:
    status = 1
    atexit.register(lambda: leave(status))  # Before any library or plug-in registers its own, and so run after those.
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="replace")
    try:
        app(prog_name="gvae")
    except SystemExit as end:
        status = end.code if isinstance(end.code, int) else int(end.code is not None)
        raise
