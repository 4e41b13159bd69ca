"""What users stored with a release opens whole. tests/formats holds runs that each release made."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from gvae_cli import api
from gvae_cli.engine.sources import data_for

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
        "edited": model.edit(gave["x"], z1=1.0),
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
