"""The explorer, served on loopback. Import it once FastAPI is known to be installed."""

import threading
from contextlib import contextmanager

from gvae_cli.explorer import ports
from gvae_cli.explorer.server import server_for


@contextmanager
def serving(model, port=0):
    server = server_for(model)
    with ports.listen(port) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


def fail(*_):
    raise RuntimeError("on purpose")
