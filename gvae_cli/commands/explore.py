"""gvae explore"""

from typing import Annotated

from typer import Option

from gvae_cli.commands.console import say
from gvae_cli.commands.options import Checkpoint, Code, Device, require_extra


def explore(
    checkpoint: Checkpoint,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 0,
    backbone: Code = None,
    device: Device = "auto",
) -> None:
    """Turn the dials in a browser, on this machine only."""
    require_extra("explore", "fastapi", "uvicorn")
    import socket

    import uvicorn

    from gvae_cli import api
    from gvae_cli.render.explorer import create_app

    app = create_app(api.load(checkpoint, device, backbone).trained)
    with socket.create_server(("127.0.0.1", port)) as listener:
        say(f"Open http://127.0.0.1:{listener.getsockname()[1]}/ (Ctrl-C stops it)")
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
