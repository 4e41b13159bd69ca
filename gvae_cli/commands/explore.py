"""gvae explore"""

from typing import Annotated

from typer import Option

from gvae_cli.commands.console import say
from gvae_cli.commands.options import Checkpoint, Code, Device, require_extra


def explore(
    checkpoint: Checkpoint,
    port: Annotated[
        int | None, Option(min=0, max=65535, help="0 takes any free port. Default: 8436, or any if that is taken.")
    ] = None,
    backbone: Code = None,
    device: Device = "auto",
) -> None:
    """Turn the dials in a browser, on this machine only."""
    require_extra("explore", "fastapi", "uvicorn")
    from gvae_cli import api
    from gvae_cli.explorer.ports import HOST, listen
    from gvae_cli.explorer.server import server_for

    server = server_for(api.load(checkpoint, device, backbone))
    with listen(port) as listener:
        say(f"Open http://{HOST}:{listener.getsockname()[1]}/ (Ctrl-C stops it)")
        server.run([listener])
