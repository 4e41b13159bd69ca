"""Where the page is served."""

import os
import socket

from gvae_cli.core.errors import UserError, aloud

HOST, USUAL_PORT = "127.0.0.1", 8436


def listen(port: int | None) -> socket.socket:
    """Without a `port`, the usual one if it is free, so that a bookmark or a tunnel outlives a restart."""
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is not None:
            why = os.strerror(error.errno) if error.errno else error
            raise UserError(f"Cannot use port {port}: {why}. Choose another --port, or leave it out.") from error
    aloud(f"Port {USUAL_PORT} is taken, so this is on another.")
    return socket.create_server((HOST, 0))
