"""Held-out images stay held out, and private names stay out of checkpoints."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from gvae_cli import api
from gvae_cli.api.datasets import data_for
from helpers import block, save


@pytest.fixture
def trained(blocks):
    shutil.copytree(blocks, "site/images")
    rows = (f"{path.name},s{i % 30},{i % 2}\n" for i, path in enumerate(blocks.glob("*/*.png")))
    Path("t.csv").write_text("file,subject,sick\n" + "".join(rows))
    return api.train("site/images", labels="t.csv", group="subject", steps=1, batch_size=4).trained


def test_a_renamed_or_zipped_copy_is_split_as_in_training(trained):
    expected = data_for(trained).splits["test"]
    for copy in (shutil.copytree("site/images", "copy"), shutil.make_archive("all", "zip", "site")):
        assert np.array_equal(data_for(trained, copy).splits["test"], expected)


def test_other_images_of_the_same_names_get_none_of_the_labels(trained):
    for i in range(10):
        save(block(2, 2, i, i), Path(f"other/images/tall/tall{i}.png"))
    data = data_for(trained, "other/images")
    assert "sick" not in data.columns
    assert (len(data.splits["test"]), len(data.splits["unseen"])) == (5, 10)


def test_changed_data_can_be_encoded_but_not_scored(gvae, trained):
    save(block(2, 2, 0, 0), Path("site/images/new.png"))
    assert "301 images" in gvae("encode", trained.path).stdout
    assert "has changed since" in gvae("eval", trained.path, code=2).stderr


def test_renamed_groups_are_refused(trained):
    Path("t.csv").write_text(Path("t.csv").read_text().replace(",s1", ",t1"))
    with pytest.raises(api.UserError, match="split is lost"):
        data_for(trained)


def test_an_npz_column_of_paths_stays_out_of_the_checkpoint():
    paths = [f"/private/scan{i}.png" for i in range(40)]
    np.savez("d.npz", x=np.random.default_rng(0).random((40, 8, 8)), path=paths, age=np.arange(40))
    assert b"private" not in api.train("d.npz", guide="supervised", steps=1, batch_size=4).path.read_bytes()
