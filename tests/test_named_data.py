"""The named data sets, and their downloads."""

import gzip
import hashlib
import io
import struct
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from gvae_cli.core import UserError
from gvae_cli.data.config import DataConfig
from gvae_cli.data.download import Remote
from gvae_cli.data.load import describe, load_data
from gvae_cli.data.readers import cifar10, mnist
from gvae_cli.data.traits import SAMPLE, traits_of

SIDES = ("train", "validation", "test")


def load(source, **settings):
    return load_data(DataConfig(source=str(source), **settings))


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Puts files on a loopback server in place of a source's own."""
    (root := tmp_path / "served").mkdir()
    monkeypatch.setenv("GVAE_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def publish(source, contents):
            remotes = []
            for remote, content in zip(source.FILES, contents, strict=True):
                (root / remote.name).write_bytes(content)
                url = f"http://127.0.0.1:{server.server_port}/{remote.name}"
                remotes.append(Remote(url, f"md5:{hashlib.md5(content).hexdigest()}"))
            monkeypatch.setattr(source, "FILES", remotes)
            return root

        yield publish
        server.shutdown()


def mnist_files():
    for count in (6, 2):
        yield gzip.compress(struct.pack(">4i", 2051, count, 28, 28) + bytes(range(count)) * 784)
        yield gzip.compress(struct.pack(">2i", 2049, count) + bytes(range(count)))


def test_mnist_downloads_once(serve):
    root = serve(mnist, mnist_files())
    assert load("mnist").columns["digit"].values.tolist() == [0, 1, 2, 3, 4, 5, 0, 1]
    for file in root.iterdir():
        file.unlink()
    assert load("mnist").splits["test"].tolist() == [6, 7]


@pytest.mark.parametrize(
    ("spoil", "cause"), [(Path.unlink, "HTTPError"), (lambda path: path.write_text("<html>"), "checksum")]
)
def test_a_failed_download_says_what_to_put_where(serve, tmp_path, spoil, cause):
    spoil(serve(mnist, mnist_files()) / (name := "t10k-images-idx3-ubyte.gz"))
    with pytest.raises(UserError, match=cause) as error:
        load("mnist")
    assert name in str(error.value)
    assert str(tmp_path / "data/mnist") in str(error.value)
    assert len(list((tmp_path / "data/mnist").iterdir())) == 2


def test_a_file_put_in_place_is_judged_by_its_contents(serve, tmp_path):
    serve(mnist, mnist_files())
    load("mnist")
    (tmp_path / "data/mnist/t10k-labels-idx1-ubyte.gz").write_text("<html>")
    with pytest.raises(UserError, match=r"t10k-labels-idx1-ubyte\.gz is damaged"):
        load("mnist")


def test_cifar10_with_a_choice_of_classes(serve):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for number, name in enumerate(cifar10.BATCHES):
            records = b"".join(bytes([label, *[label * 20] * 1024, number]) + bytes(2047) for label in range(10))
            (member := tarfile.TarInfo(f"cifar-10-batches-bin/{name}")).size = len(records)
            archive.addfile(member, io.BytesIO(records))
    serve(cifar10, [buffer.getvalue()])
    data = load("cifar10", classes="truck,Horse", validation_share=0)
    assert (len(data.splits["train"]), data.splits["test"].tolist()) == (10, [57, 59])
    assert describe(data, DataConfig()).attributes[0].classes == ("truck", "horse")
    assert (data.examples(np.array([57])).mean((0, 2, 3)) * 255).round().tolist() == [140, 0, 0]


def test_shapes_splits_are_seeded_and_disjoint():
    test, tuning = load("shapes"), load("shapes", holdout="validation")
    assert len(test.store) == 737_280
    assert np.array_equal(test.splits["test"], load("shapes").splits["test"])
    assert not np.intersect1d(test.splits["test"], test.splits["train"]).size
    assert np.array_equal(tuning.splits["test"], test.splits["test"])
    for data in (test, tuning):
        assert np.array_equal(np.sort(np.concatenate([data.splits[name] for name in SIDES])), data.splits["all"])
    assert (len(test.splits["validation"]), len(tuning.splits[tuning.held_out])) == pytest.approx((500, 66_355), 0.02)
    unturned = test.splits["test"][test.factors["orientation"][test.splits["test"]] == 0]
    assert np.isin(whole_turn := unturned + 39 * 32 * 32, test.splits["test"]).all()
    assert (test.examples(unturned) == test.examples(whole_turn)).float().mean() > 0.9999


def test_shapes_match_real_dsprites(real_data):
    path = next(real_data("dsprites").glob("*.npz"))
    real, drawn = load(path), load("shapes")
    rows = real.pick("all", 3000)
    same = np.load(path).get("original_dataset_indices", np.arange(len(real.store)))[rows]
    a, b = real.examples(rows).bool(), drawn.examples(same).bool()
    overlap = ((a & b).sum((1, 2, 3)) / (a | b).sum((1, 2, 3))).numpy()
    for shape in range(3):
        assert overlap[real.factors["shape"][rows] == shape].mean() > 0.97
    for name, column in real.columns.items():
        assert np.allclose(column.values[rows], drawn.columns[name].values[same], atol=1e-3)


def test_real_mnist(real_data):
    real_data("mnist")
    data = load("mnist")
    assert [len(data.splits[name]) for name in SIDES] == [59_500, 500, 10_000]
    assert data.columns["digit"].values[:5].tolist() == [5, 0, 4, 1, 9]
    assert traits_of(data.training_sample(SAMPLE))["spread"] < 0.05
