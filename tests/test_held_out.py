"""No training image is ever scored, however it comes back."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gvae_cli import api
from gvae_cli.api.datasets import data_for
from gvae_cli.data.config import DataConfig
from gvae_cli.data.load import load_data
from gvae_cli.data.readers import glyphs
from helpers import TINY, save

N = 60
IMAGES = np.random.default_rng(0).integers(0, 256, (2 * N, 8, 8), np.uint8)
"""The first half is the study's. An image's number is in its first pixel, and gives its labels."""
IMAGES[:, 0, 0] = np.arange(2 * N)
QUICK = {"steps": 1, "batch_size": 4, "preset": "none"}


def numbers(data, split="all"):
    return (255 * data.examples(data.splits[split])[:, 0, 0, 0]).round().long().numpy()


def write(root, which, names=None):
    """Images, and a table beside them."""
    names = names or [f"{i}.png" for i in which]
    for i, name in zip(which, names, strict=True):
        save(IMAGES[i], Path(root, "images", name))
    rows = {"file": names, "subject": [f"s{i // 3}" for i in which], "age": [i + 0.5 for i in which]}
    pd.DataFrame(rows).to_csv(Path(root, "t.csv"), index=False)
    return str(Path(root, "images")), Path(root, "t.csv")


@pytest.fixture(scope="module")
def study(tmp_path_factory, user_folders):
    """A model, and the images that it met."""
    images, table = write(root := tmp_path_factory.mktemp("study"), range(N))
    trained = api.train(images, labels=table, attrs="age", out=root / "run", **QUICK).trained
    data = load_data(DataConfig(source=images))
    return trained, {*numbers(data, "train"), *numbers(data, "validation")}


@given(st.lists(st.integers(0, 2 * N - 1), min_size=8, max_size=90), st.randoms(), st.booleans())
def test_renaming_moving_and_copying_change_no_label_and_score_no_training_image(study, which, random, with_table):
    trained, met = study
    names = [f"{random.choice(['', 'a/', 'b/c/'])}{name}.png" for name in random.sample(range(1000, 1200), len(which))]
    with tempfile.TemporaryDirectory() as root:
        images, table = write(root, which, names)
        data = data_for(trained, images, table if with_table else None)
        assert not met & {*numbers(data, "test"), *numbers(data, "unseen")}
        assert set(numbers(data, "unseen")) == set(which) - met
        assert len(data.trained_on) == sum(i in met for i in which)
        labelled = (found := numbers(data)) < (2 * N if with_table else N)
        if labelled.any():
            assert np.array_equal(data.columns["age"].values, np.where(labelled, found + 0.5, np.nan), equal_nan=True)


@given(st.lists(st.integers(0, N - 1), max_size=40), st.randoms(), st.sampled_from([None, "subject"]))
def test_shuffled_rows_and_duplicates_change_no_label_and_part_no_twins(copies, random, group):
    with tempfile.TemporaryDirectory() as root:
        which = [*range(20), *copies]
        images, table = write(root, which, [f"f{name}.png" for name in random.sample(range(99), len(which))])
        config = DataConfig(source=images, labels=table, group=group)
        before = load_data(config)
        pd.read_csv(table).sample(frac=1, random_state=random.randrange(99)).to_csv(table, index=False)
        data = load_data(config)
        assert data.fingerprint() == before.fingerprint()
        assert np.array_equal(data.columns["age"].values, numbers(data) + 0.5)
        sides = [set(numbers(data, split)) for split in ("train", "validation", "test")]
        assert all(sides[::2])
        assert sum(map(len, sides)) == len(set(which))


def test_a_part_of_the_training_folder_says_how_many_it_leaves_out(gvae, study):
    trained, met = study
    images, _ = write("part", range(50))
    result = gvae("eval", trained.path, "--data", images, "--metrics", "elbo", "--json")
    left_out, found = len(met & set(range(50))), json.loads(result.stdout)
    assert (found["held_out"]["images"], found["left_out"], found["checked"]) == (50 - left_out, left_out, True)
    assert f"the model met {left_out} of these" in result.stderr
    assert "met 5" in gvae("eval", trained.path, "--data", write("seen", sorted(met)[:5])[0], code=2).stderr


def test_a_training_image_is_known_in_another_format_a_zip_or_an_array(study):
    trained, met = study
    write("tiffs", range(N), [f"{i}.tif" for i in range(N)])
    np.save("a.npy", IMAGES[:N] / 255)
    for source in ("tiffs/images", shutil.make_archive("all", "zip", "tiffs"), "a.npy"):
        assert set(numbers(data_for(trained, source), "test")) == set(range(N)) - met


def test_a_checkpoint_alone_calls_nothing_held_out(gvae, study):
    trained, met = study
    shutil.copy(trained.path, "shared.safetensors")
    images, table = write("part", range(50))
    result = gvae("eval", "shared.safetensors", "--data", images, "--labels", table, "--report", "r.html")
    for text in (result.output, Path("r.html").read_text()):
        assert "can't be checked without its run folder" in text
        assert "held out" not in text.lower().replace("-", " ")
    whole = data_for(api.load("shared.safetensors").trained, *write("whole", range(N)))
    assert (whole.checked, set(numbers(whole, "test"))) == (True, set(range(N)) - met)


def test_subjects_stay_whole_in_new_data_and_trained_ones_are_not_scored():
    images, table = write("site", [i for i in range(N) if i % 3])
    trained = api.train(images, labels=table, group="subject", **QUICK).trained
    held = {i // 3 for i in numbers(data_for(trained), "test")}
    data = data_for(trained, *write("new", [*range(0, N, 3), *range(N, 2 * N)]))
    fitted, scored = ({i // 3 for i in numbers(data, split)} for split in ("train", "test"))
    assert len(scored) > 5
    assert not fitted & scored
    assert {each for each in scored if each < N // 3} <= held
    pd.read_csv("new/t.csv").drop(columns="subject").to_csv("bare.csv")
    with pytest.raises(api.UserError, match="--group subject"):
        data_for(trained, "new/images", "bare.csv")


def test_files_that_swap_names_keep_their_labels():
    images, table = write(".", range(N))
    trained = api.train(images, labels=table, attrs="age", **QUICK).trained
    for i in range(N):
        save(IMAGES[i], Path(images, f"{(i + 1) % N}.png"))
    data = data_for(trained)
    assert np.array_equal(data.columns["age"].values, numbers(data) + 0.5)


def test_twins_across_the_datas_own_split_are_not_scored(said):
    write(".", [*range(30), *range(25, 40)], [f"{'train' if i < 30 else 'test'}/{i}.png" for i in range(45)])
    assert numbers(load_data(DataConfig(source="images")), "test").tolist() == list(range(30, 40))
    assert "5 test images with a twin" in said()


def test_a_change_to_any_example_is_noticed(gvae):
    np.save("a.npy", images := np.random.default_rng(0).integers(0, 256, (3000, 8, 8), np.uint8))
    Path("e.toml").write_text(
        'title = "t"\npicture.name = "latents"\nrun.data.source = "a.npy"\n[[rows]]\nname = "VAE"\n'
    )
    gvae("train", "--data", "a.npy", *TINY, "--preset", "none", "--out", "run")
    gvae("reproduce", "e.toml", "--steps", "1", "--opt", "preset=none")
    images[1] = 255 - images[1]
    np.save("a.npy", images)
    assert "has changed since" in gvae("train", "--resume", "--out", "run", code=2).stderr
    assert "has changed since" in gvae("eval", "run", code=2).stderr
    assert "3,000 images" in gvae("encode", "run").stdout
    assert "0 of 1 finished" in gvae("reproduce", "e.toml", "--steps", "1", "--opt", "preset=none", "--dry-run").stderr


@pytest.mark.parametrize("seed", [0, 3])
def test_the_split_is_not_drawn_from_numpys_first_stream(seed):
    np.save("a.npy", np.arange(2000.0).reshape(1000, 2))
    rare = np.random.default_rng(seed).random(1000) < 0.1
    assert rare[load_data(DataConfig(source="a.npy", split_seed=seed)).splits["test"]].mean() < 0.25


def test_few_shot_knows_its_training_classes_under_other_names(gvae):
    for index, image in enumerate(glyphs.drawings()[:400:4]):
        save(image[0], Path(f"own/c{index // 5}/{index}.png"))
    cell = ["--ways", "5", "--shots", "1", "--episodes", "5", "--json"]
    before = json.loads(gvae("fewshot", "--data", "own", *cell, "--steps", "2").stdout)
    for path in Path("own").glob("*/*"):
        save(Image.open(path), Path("renamed", path.parent.name.replace("c", "k"), path.name))
    assert (
        json.loads(gvae("fewshot", "ckpt.safetensors", "--data", "renamed", *cell).stdout)["model"] == before["model"]
    )
    assert (
        "at most 5 ways"
        in gvae("fewshot", "ckpt.safetensors", "--data", "renamed", "--ways", "6", "--shots", "1", code=2).stderr
    )


def test_few_shot_offers_what_fits_and_counts_small_classes(gvae):
    for index, size in enumerate([7] * 3 * 4 + [3] * 5 * 4):
        for i in range(size):
            save(glyphs.drawings()[20 * index + i, 0], Path(f"own/{'test' if index % 4 else 'train'}/c{index}/{i}.png"))
    command = ["fewshot", "--data", "own", "--pixels", "--episodes", "5"]
    assert "at most 9 ways fit" in gvae(*command, "--ways", "30", "--shots", "5", code=2).stderr
    assert "5-shot episodes leave out 15 classes" in gvae(*command, "--ways", "9").stderr


def test_a_new_image_in_a_training_subjects_folder_is_not_scored():
    write(".", range(N), [f"s{i // 3}/{i}.png" for i in range(N)])
    trained = api.train("images", group="Class", guide="none", **QUICK).trained
    held = {i // 3 for i in numbers(data_for(trained), "test")}
    write("moved", range(N + 20), [f"renamed{i // 3 if i < N else i - N}/{i}.png" for i in range(N + 20)])
    assert {i - N for i in numbers(data_for(trained, "moved/images"), "test") if i >= N} == held


def test_features_are_known_in_single_precision():
    np.save("v.npy", vectors := np.random.default_rng(0).normal(size=(N, 5)))
    trained = api.train("v.npy", backbone="mlp-vae", guide="none", **QUICK).trained
    np.save("single.npy", np.float32(vectors))
    assert np.array_equal(data_for(trained, "single.npy").splits["test"], data_for(trained).splits["test"])


def test_a_folder_converted_in_place_is_refused():
    trained = api.train(write(".", range(N))[0], **QUICK).trained
    for path in Path("images").iterdir():
        Image.open(path).save(path.with_suffix(".jpg"))
        path.unlink()
    with pytest.raises(api.UserError, match="has changed since"):
        data_for(trained)


def test_a_lone_folder_is_the_class_that_it_is_named_for():
    write(".", range(N), [f"{('cat', 'dog')[i % 2]}/{i}.png" for i in range(N)])
    trained = api.train("images", guide="supervised", **QUICK).trained
    write("new", range(N, N + 10), [f"Dog/{i}.png" for i in range(10)])
    assert data_for(trained, "new/images/Dog").labels(trained.header.data.attributes[0]).tolist() == [1] * 10
