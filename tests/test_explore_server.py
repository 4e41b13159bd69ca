"""What gvae explore does without a browser: its command, ports, requests and held-out examples."""

import json
import re
import shutil
import signal
import socket
import subprocess
from http.client import HTTPConnection

import pytest

from gvae_cli import api
from helpers import GVAE

pytest.importorskip("fastapi")

from gvae_cli.explorer import downloads, held_out, ports, routes
from served import fail, serving


@pytest.fixture(scope="module")
def port(guided):
    with serving(guided) as port:
        yield port


def test_long_names_are_cut_and_still_differ():
    names = {downloads.file_name("é" * 200, {"age": age}, ".png") for age in (1.0, 2.0)}
    assert len(names) == 2 and all(len(name.encode()) < 255 for name in names)


def test_a_taken_port_is_passed_over_unless_it_was_asked_for(guided, gvae, monkeypatch):
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr(ports, "USUAL_PORT", usual := taken.getsockname()[1])
        said = gvae("explore", guided.path).output
        assert f"Port {usual} is taken" in said and f":{usual}/" not in said
        assert f"Cannot use port {usual}" in gvae("explore", guided.path, "--port", usual, code=2).output
    assert f":{usual}/" in gvae("explore", guided.path).output
    assert f":{usual}/" not in gvae("explore", guided.path, "--port", 0).output


def test_a_zip_gives_its_own_files(blocks):
    archive = shutil.make_archive("blocks", "zip", blocks)
    strip = held_out.HeldOutStrip(api.train(archive, steps=2, batch_size=8, out="run", device="cpu").trained)
    chosen = strip.start(strip.data().splits["test"][0])
    assert chosen.file == (blocks / chosen.name).read_bytes()
    with pytest.raises(api.UserError, match="not held out"):
        strip.start(strip.data().splits["train"][0])


def test_a_named_set_is_not_downloaded(guided, monkeypatch):
    config = guided.trained.config
    named = config.model_copy(update={"data": config.data.model_copy(update={"source": "omniglot"})})
    monkeypatch.setattr(guided.trained, "config", named)
    monkeypatch.setattr(held_out, "data_for", fail)
    monkeypatch.setenv("GVAE_DATA", ".")
    with pytest.raises(api.UserError, match="'omniglot' is not in"):
        held_out.HeldOutStrip(guided.trained).data()


def ask(port, path, body=None, **headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    connection.request("GET" if body is None else "POST", path, body, {"Content-Type": "application/json"} | headers)
    return connection.getresponse()


def test_it_checks_the_host_and_its_input(port, monkeypatch):
    own = {"X-Model": json.load(ask(port, "/model"))["identity"]}
    token = json.load(ask(port, "/start/random?seed=1", "", **own))["token"]
    assert "script-src 'self'" in ask(port, "/").headers["Content-Security-Policy"]
    assert ask(port, "/model", Host="elsewhere.test").status == 400
    assert ask(port, "/page/missing.js").status == 404
    assert ask(port, "/held-out").status == 409
    assert ask(port, "/edit", '{"token": "gone", "values": {}}', **own).status == 410
    for values in ({"z11": 1}, {"z1": 1e9}, {"z1": "nan"}, {"class": "round"}):
        assert ask(port, "/edit", json.dumps({"token": token, "values": values}), **own).status == 400
    monkeypatch.setattr(routes, "MAX_UPLOAD", 4)
    assert "over the limit" in json.load(ask(port, "/start/file?name=a.png", "12345", **own))["detail"]


def test_the_command_serves_until_it_is_interrupted(guided):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*GVAE, "explore", guided.path, "--port", "0"], **pipes) as server:
        try:
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)", server.stdout.readline())[1])
            own = {"X-Model": json.load(ask(port, "/model"))["identity"]}
            while json.load(ask(port, "/held-out", **own)) is None:
                pass
            server.send_signal(signal.SIGINT)
            assert not re.search("Traceback|score", server.communicate(timeout=30)[1])
        finally:
            server.kill()
