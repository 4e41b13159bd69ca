"""Memory follows the batch, and chunks give what the whole would."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gvae_cli import api
from gvae_cli.core import Posterior
from gvae_cli.data.config import DataConfig
from gvae_cli.data.load import load_data
from gvae_cli.data.streams import spans
from gvae_cli.model.trained import Trained
from gvae_cli.render.exports import write_latents


@given(st.integers(0, 500), st.integers(1, 50), st.integers(1, 200))
def test_spans_cover_each_example_once(count, size, most):
    found = [range(count)[span] for span in spans(count, size, most)]
    assert [row for each in found for row in each] == list(range(count))
    assert all(0 < len(each) * size <= max(most, size) for each in found)


@pytest.mark.parametrize(("kind", "stored"), [(np.uint8, torch.uint8), (np.float32, torch.float32)])
def test_an_array_is_never_held_whole_and_outlives_its_file(kind, stored):
    """tracemalloc sees NumPy's arrays, and no mapped file."""
    images = np.random.default_rng(0).integers(0, 256, (9000, 64, 64, 3), np.uint8)
    np.save("images.npy", images.astype(kind))
    tracemalloc.start()
    data = load_data(DataConfig(source="images.npy"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Path("images.npy").stat().st_size / 2
    np.save("images.npy", np.zeros(1))
    assert data.store.take(torch.tensor([0])).dtype == stored
    assert data.examples(np.array([8999])).equal(torch.from_numpy(images[8999:]).movedim(3, 1) / 255)


def test_each_chunk_of_samples_is_written_before_the_next_is_drawn(gvae, guided, monkeypatch):
    render, written = Trained.render, []

    def watched(*arguments):
        written.append(sum(each.stat().st_size for each in Path().glob(".*partial*")))
        return render(*arguments)

    whole = guided.sample(1300, seed=3)
    monkeypatch.setattr(Trained, "render", watched)
    gvae("sample", guided.path, "-n", 1300, "--seed", 3, "--out", "samples.npy")
    assert len(written) == 3 and written[2] > written[1] > 0
    assert np.allclose(np.load("samples.npy"), whole, atol=1e-4)


def test_a_long_table_of_samples_has_one_heading(gvae, clinic):
    gvae("sample", clinic.path, "-n", 1300, "--out", "samples.csv")
    assert pd.read_csv("samples.csv")["crp"].tolist() == pytest.approx(clinic.sample(1300)["crp"].tolist(), abs=0.11)


@given(st.lists(st.floats(width=32, allow_nan=False), min_size=4, max_size=4))
def test_latents_are_written_exactly(tmp_path_factory, values):
    path, means = tmp_path_factory.mktemp("latents") / "a.csv", torch.tensor(values).view(2, 2)
    chunks = [Posterior(each, -each) for each in means.split(1)]
    write_latents(path, ['a,"b"', "=c"], chunks, ["z1", "z2"])
    table = pd.read_csv(path, index_col="id", dtype=str)
    assert table.index.tolist() == ['a,"b"', "./=c"]
    assert np.array_equal(table.to_numpy(str).astype(np.float32), means)
    write_latents(path := path.with_suffix(".npz"), ["a", "b"], chunks, ["z1", "z2"])
    assert np.array_equal(np.load(path)["logvar"], -means)


def largest_batch(monkeypatch):
    """A list of the sizes of whatever a model is asked to encode at once, in any number of chunks."""
    encode, sizes = Trained.encode, [0]
    monkeypatch.setattr(Trained, "encode", lambda *given: (found := encode(*given), sizes.append(len(found.mean)))[0])
    return sizes


@pytest.mark.parametrize("command", ["encode", "predict"])
def test_no_command_gathers_every_latent(gvae, guided, monkeypatch, command):
    np.save("many.npy", np.random.default_rng(0).integers(0, 256, (1300, 16, 16), np.uint8))
    sizes = largest_batch(monkeypatch)
    gvae(command, guided.path, "--data", "many.npy", "--out", "a.csv")
    assert pd.read_csv("a.csv")["id"].tolist() == list(range(1300)) and max(sizes) < 1300


def test_an_array_is_edited_in_chunks_with_each_example_s_own_value(guided, blocks, monkeypatch):
    squares = api.load(guided.path).decode(guided.encode(sorted(blocks.glob("square/*")))).numpy()[:, 0]
    np.save("many.npy", many := np.tile((255 * squares).astype(np.uint8), (90, 1, 1)))
    wanted, sizes = ["tall"] * 8500 + ["wide"] * 500, largest_batch(monkeypatch)
    guided.edit_files("many.npy", {"class": wanted})
    assert 0 < max(sizes) < len(many)
    edited = np.load("edited/many.npy")
    assert (edited.shape, edited.dtype) == (many.shape, many.dtype)
    assert pd.read_csv("edited/edits.csv")["class_wanted"].tolist() == wanted
    assert np.abs(edited[-100:] / 255 - guided.edit(many[-100:], {"class": "wide"})[:, 0].numpy()).max() < 0.01


@pytest.mark.parametrize(("model", "shape"), [("guided", (16, 16)), ("guided", (40, 40, 3)), ("hatter", (48, 48, 3))])
def test_a_file_of_one_image_is_one_example(request, model, shape):
    np.save("one.npy", image := np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    model = request.getfixturevalue(model)
    torch.testing.assert_close(model.encode("one.npy"), model.encode(image))


def test_older_samples_in_the_folder_are_pointed_out(gvae, guided):
    assert "older" not in gvae("sample", guided.path, "-n", 3, "--out", "drawn").stderr
    assert "older files, from 00002.png on" in gvae("sample", guided.path, "-n", 2, "--out", "drawn").stderr


def test_a_folder_of_arrays_is_refused_with_the_remedy(gvae, guided):
    Path("arrays").mkdir()
    np.save("arrays/a.npy", np.zeros((2, 16, 16), np.uint8))
    assert "Name them" in gvae("edit", guided.path, "arrays", "--set", "class=tall", code=2).stderr
