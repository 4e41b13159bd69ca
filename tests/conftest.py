import gc
import logging
import os
from pathlib import Path

import pytest
from hypothesis import settings
from typer.testing import CliRunner

from gvae_cli import api
from gvae_cli.commands.app import app
from gvae_cli.data import pretrained
from helpers import framed, patients, save, untrained_resnet, write_blocks, write_portraits

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
REAL_DATA = Path(os.environ["GVAE_DATA"]).resolve() if os.environ.get("GVAE_DATA") else None


def pytest_unconfigure():
    gc.unfreeze()  # Commands freeze what they import, and Triton would report that as leaks.


@pytest.fixture(scope="session", autouse=True)
def user_folders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GVAE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("GVAE_DATA", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session", autouse=True)
def real_resnet():
    """Tests download nothing: the perceptual network has seeded random weights. This gives the function that does."""
    with pytest.MonkeyPatch.context() as patch:
        real = pretrained.resnet
        patch.setattr(pretrained, "resnet", untrained_resnet)
        yield real


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def real_data(monkeypatch):
    """Call it with a set's name to get its folder, or to skip the test."""

    def folder(name):
        if REAL_DATA is None or not (REAL_DATA / name).is_dir():
            pytest.skip(f"GVAE_DATA has no {name}")
        monkeypatch.setenv("GVAE_DATA", str(REAL_DATA))
        return REAL_DATA / name

    return folder


@pytest.fixture
def said(caplog, monkeypatch):
    """Call it to get what was said aloud so far, outside a command."""
    monkeypatch.setattr(logging.getLogger("gvae_cli"), "propagate", True)
    return lambda: "\n".join(caplog.messages)


@pytest.fixture
def gvae():
    """Runs a command, and checks its exit code."""

    def run(*words, code=0):
        result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture(scope="session")
def blocks(tmp_path_factory, user_folders):
    return write_blocks(tmp_path_factory.mktemp("images") / "blocks", per_class=100)


@pytest.fixture(scope="session")
def portraits(tmp_path_factory, user_folders):
    return write_portraits(tmp_path_factory.mktemp("images") / "portraits", per_class=100)


@pytest.fixture(params=["blocks", "portraits"])
def each_kind(request):
    """Each kind of generated data that every part must work on."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def guided(tmp_path_factory, blocks):
    """A small model whose class dial works."""
    out = tmp_path_factory.mktemp("guided") / "run"
    return api.train(
        blocks,
        guide="supervised",
        latent_dim=10,
        steps=400,
        batch_size=32,
        options={"backbone.hidden": 64},
        out=out,
        device="cpu",
    )


@pytest.fixture(scope="session")
def hatter(tmp_path_factory, portraits, real_resnet):
    """A small photo model that sees the central 48 pixels of `framed` portraits, at 16."""
    root = tmp_path_factory.mktemp("hatter")
    for path in portraits.glob("*/*.png"):
        save(framed(path), root / "images" / path.relative_to(portraits))
    options = {"backbone.width": 32, "train.perceptual": 0, "train.regularisation": [0.5, 0.5]}
    shared = {"guide": "supervised", "latent_dim": 12, "steps": 300, "batch_size": 32, "device": "cpu"}
    return api.train(root / "images", crop=48, image_size=16, options=options, out=root / "run", **shared)


@pytest.fixture(scope="session")
def clinic(tmp_path_factory, user_folders):
    """A model of a table, under the defaults but for its budget."""
    return api.train(
        patients(400), attrs="sick,age", steps=700, out=tmp_path_factory.mktemp("clinic") / "run", device="cpu"
    )
