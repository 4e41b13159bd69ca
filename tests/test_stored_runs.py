"""What users stored with a release opens whole. tests/formats holds runs that each release made."""

import shutil
import tarfile
import tomllib
from pathlib import Path

import numpy as np
import pytest
from pydantic import BaseModel

from gvae_cli import api
from gvae_cli.api.datasets import data_for
from gvae_cli.config import plan
from gvae_cli.config.parts import parts_in
from gvae_cli.config.settings import flattened
from gvae_cli.storage.header import read_header
from helpers import plan_for, save

SOURCES = {
    **dict.fromkeys(["conv-vae", "ali-vae", "timm", "joint-vae"], ("images", None)),
    **dict.fromkeys(["stacked", "unfinished"], ("images", "labels.csv")),
    "vectors": ("vectors.npz", None),
    "neural-statistician": ("glyphs", None),
    "unfinished-sprites": ("shapes", None),
}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    with tarfile.open(Path(__file__).with_name("formats") / "format-1.tar.xz") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("format-1"), filter="data")
    return folder


@pytest.fixture(autouse=True)
def in_a_copy(unpacked, in_empty_folder):
    shutil.copytree(unpacked, ".", dirs_exist_ok=True)


@pytest.mark.parametrize("name", SOURCES)
def test_it_gives_the_same_latents_images_and_split(name):
    model, gave = api.load(f"runs/{name}", "cpu"), np.load(f"gave/{name}.npz")
    found = {
        "latents": model.encode(gave["x"]),
        "decoded": model.decode(gave["latents"]),
        "edited": model.edit(gave["x"], z1=1.0, rendered=True),
        "sampled": model.sample(2),
    }
    for key, value in found.items():
        np.testing.assert_allclose(value, gave[key], rtol=1e-3, atol=1e-4, err_msg=key)
    assert model.names == gave["names"].tolist()
    data = data_for(model.trained, *SOURCES[name])
    assert data.ids_of(data.splits["unseen"]) == gave["held_out"].tolist()


@pytest.mark.parametrize("name", ["unfinished", "unfinished-sprites"])
def test_an_unfinished_run_resumes_to_the_same_end(name):
    (data, labels), gave = SOURCES[name], np.load(f"gave/{name}.npz")
    model = api.train(data, labels=labels, resume=True, out=f"runs/{name}", device="cpu")
    moved = np.abs(gave["resumed"] - gave["latents"]).max()
    np.testing.assert_allclose(model.encode(gave["x"]), gave["resumed"], atol=moved / 20)


def left_to_defaults(config):
    for name in type(config).model_fields:
        if name not in config.model_fields_set:
            yield name
        elif isinstance(value := getattr(config, name), BaseModel):
            yield from left_to_defaults(value)


@pytest.mark.parametrize("name", SOURCES)
def test_no_setting_is_left_to_todays_defaults(name):
    """A new setting fails here until a migration says what older runs had."""
    header = read_header(Path(f"runs/{name}/ckpt.safetensors"))
    own = [part.config(header.config.plain()) for part in parts_in(header.config.plain())]
    assert [key for each in (header, *own) for key in left_to_defaults(each)] == []


def test_resuming_asks_for_no_default(monkeypatch):
    monkeypatch.setattr(plan, "defaults", None)
    assert api.train("images", labels="labels.csv", resume=True, out="runs/unfinished").trained.header.finished


@pytest.mark.parametrize("name", SOURCES)
def test_its_config_gives_the_same_settings_and_split(name):
    (data, labels), path = SOURCES[name], Path(f"runs/{name}/config.toml")
    repeated = plan_for(data, labels=labels, config=path)
    stored, found = dict(flattened(tomllib.loads(path.read_text()))), dict(flattened(repeated.config.plain()))
    assert {key for key in stored if stored[key] != found[key]} <= {"data.source", "data.labels"}
    assert repeated.config.train.patience == 0
    original = read_header(path.with_name("ckpt.safetensors")).config
    assert repeated.config.guide.get("supervised") == original.guide.get("supervised")
    held_out = repeated.data.splits[repeated.data.held_out]
    assert repeated.data.ids_of(held_out) == np.load(f"gave/{name}.npz")["held_out"].tolist()


@pytest.mark.parametrize("name", ["ali-vae", "neural-statistician"])
def test_its_config_with_no_guide_gains_no_new_loss(name):
    path = Path(f"runs/{name}/config.toml")
    path.write_text(path.read_text().replace("[guide.supervised]", "[guide]\n[unused]").partition("[unused]")[0])
    config = plan_for(SOURCES[name][0], config=path).config
    assert not (config.guide or config.train.l1 or config.train.perceptual or config.data.augment.nudge)


@pytest.mark.parametrize("name", SOURCES)
def test_it_edits_examples_as_they_are(name):
    model, x = api.load(f"runs/{name}", "cpu"), np.load(f"gave/{name}.npz")["x"]
    np.testing.assert_allclose(model.edit(x), x, rtol=1e-5, atol=1e-6)
    assert model.edit(x, z1=3.0).isfinite().all()


def test_commands_open_it(gvae):
    assert "rotation" in gvae("inspect", "runs/stacked").stdout
    measured = gvae("eval", "runs/stacked", "--data", "images", "--labels", "labels.csv", "--metrics", "elbo")
    assert "size: R²" in measured.stdout
    assert "level: R²" in gvae("train", "--resume", "--out", "runs/vectors", "--data", "vectors.npz").stdout


def test_its_folder_still_finds_and_guards_its_own_files(gvae):
    config = Path("runs/stacked/config.toml")
    config.write_text(config.read_text().replace("/tmp/format-1", Path.cwd().resolve().as_posix()))
    gvae("encode", "runs/stacked", "--split", "test", "--out", "test.npz")
    assert np.load("test.npz")["id"].tolist() == np.load("gave/stacked.npz")["held_out"].tolist()
    assert "one of the inputs" in gvae("encode", "runs/stacked", "--out", "labels.csv", code=2).stderr


def test_it_reads_its_files_as_it_did():
    """Format 1 passed over .jfif files, and took a mask of 0 and 1 for a black image."""
    model, before = api.load("runs/conv-vae", "cpu"), np.load("gave/conv-vae.npz")["held_out"].tolist()
    save(np.eye(8, dtype=np.uint8), Path("images/box/late.jfif"), format="JPEG")
    data = data_for(model.trained, "images")
    assert data.ids_of(data.splits["unseen"]) == before
    black, mask, white = (model.encode(top * np.eye(8, dtype=np.uint8)) for top in (0, 1, 255))
    assert (mask - black).norm() < (mask - white).norm() / 10
