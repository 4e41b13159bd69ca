"""The command line, as users type it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from gvae_cli.storage.header import read_header
from helpers import TINY, block, kind_of_block, save


def test_help_does_not_import_torch():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "gvae_cli", "--help"], capture_output=True, text=True
    )
    assert "traverse" in result.stdout
    assert "typer" in result.stderr
    assert "torch" not in result.stderr


def test_the_headline_commands(gvae):
    short = ["--steps", "2", "--opt", "data.test_share=0.0001"]
    trained = gvae("train", "--backbone", "ali-vae", "--guide", "supervised", *short)
    assert trained.output.startswith("Data: shapes (the default")
    assert "Next: gvae traverse" in trained.stdout
    assert (
        "runs/shapes-ali-vae-supervised/ckpt.safetensors" in gvae("traverse", "ckpt.safetensors", "--dim", "1").stderr
    )
    assert Image.open("traversal.png").width > 600


def test_runs_are_never_overwritten_and_the_newest_is_taken(gvae, blocks):
    first, second = (json.loads(gvae("train", "--data", blocks, *TINY, "--json").stdout)["checkpoint"] for _ in "12")
    assert first != second
    assert json.loads(gvae("inspect", "ckpt.safetensors", "--json").stdout)["path"] == second
    assert "already holds a run" in gvae("train", *TINY, "--out", Path(first).parent, code=2).stderr


def test_a_checkpoint_works_alone_and_holds_no_path(gvae, guided, blocks):
    shutil.copy(guided.path, "shared.safetensors")
    assert str(blocks.parent).encode() not in guided.path.read_bytes()
    gvae("traverse", "shared.safetensors", "--dim", "tall", "--image", blocks / "wide/wide0.png", "--out", "a.gif")
    assert Image.open("a.gif").n_frames > 10
    assert "class" in gvae("inspect", "shared.safetensors").stdout
    assert "--data" in gvae("encode", "shared.safetensors", code=2).stderr


def test_sample_obeys_its_dial(gvae, guided):
    gvae("sample", guided.path, "--set", "class=wide", "-n", "20", "--out", "wide")
    images = np.stack([np.array(Image.open(path))[None] / 255 for path in Path("wide").iterdir()])
    assert len(images) == 20
    assert (kind_of_block(images) == "wide").mean() > 0.6


def test_encode(gvae, guided, blocks):
    gvae("encode", guided.path, "--data", blocks, "--out", "all.csv")
    gvae("encode", guided.path, "--split", "test", "--out", "test.npz")
    table, arrays = pd.read_csv("all.csv", index_col="id"), np.load("test.npz")
    assert (
        list(table.columns[:4])
        == list(arrays["names"][:4])
        == ["z1_class_square", "z2_class_tall", "z3_class_wide", "z4"]
    )
    assert list(table.index[1:3]) == ["square/square1.png", "square/square2.png"]
    assert arrays["logvar"].shape == (30, 10)
    assert np.allclose(table.loc[arrays["id"]], arrays["mean"], atol=1e-4)
    assert np.allclose(table.loc["tall/tall7.png"], guided.encode(blocks / "tall/tall7.png")[0], atol=1e-4)


def test_names_stay_text(gvae):
    for name in ("=SUM(1)", "[red]\x1b[2J"):
        for i in range(4):
            save(block(3, 3, i, i), Path("odd") / name / f"{i}.png")
    output = gvae("train", "--data", "odd", "--guide", "supervised", *TINY).output
    assert "[red]\\x1b[2J" in output
    gvae("encode", "ckpt.safetensors")
    assert pd.read_csv("latents.csv")["id"][0] == "./=SUM(1)/0.png"


def test_list(gvae):
    assert {"conv-vae", "ali-vae"} <= json.loads(gvae("list", "--json").stdout)["backbones"].keys()
    assert "mnist" in gvae("list").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--backbone conv-vea", "Did you mean 'conv-vae'"),
        ("--guide supervized", "Did you mean 'supervised'"),
        ("--data mnsit", "Did you mean 'mnist'"),
        ("--deform rotate", "Did you mean 'rotation'"),
        ("--attrs clas", "Did you mean 'class'"),
        ("--opt train.warmpu=0", "Did you mean 'train.warmup'"),
        ("--opt guide.unsupervised.wieght=0", "Did you mean 'guide.unsupervised.weight'"),
        ("--opt data=3", "table of settings"),
        ("--opt lr", "key=value"),
        ("--lr -1", "train.lr"),
        ("--epochs 2", "Give one of them"),
        ("--image-size 9999", "512"),
        ("--guide supervised --latent-dim 2", "need 3 latents"),
        ("--guide supervised --deform x", "not in use"),
        ("--guide none --guide supervised", "none alone"),
        ("--backbone ali-vae --image-size 64", "32x32"),
        ("--recipe paper", "28x28 and 64x64"),
        ("--device tpu", "Unknown device"),
        ("--config missing.toml", "Cannot read"),
        ("--resume", "unfinished"),
    ],
)
def test_training_mistakes_are_named_and_leave_nothing(gvae, blocks, words, message):
    assert message in gvae("train", "--data", blocks, "--steps", "1", *words.split(), code=2).stderr
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("traverse --dim 0", "from 1 to 10"),
        ("traverse --dim tal", "Did you mean 'tall'"),
        ("traverse --out a.txt", ".png or .gif"),
        ("traverse --image none.png", "does not exist"),
        ("sample --set class=round", "square, tall, wide"),
        ("sample --set z4=nan", "takes a number"),
        ("encode --split tset", "Did you mean 'test'"),
    ],
)
def test_mistakes_with_a_checkpoint(gvae, guided, words, message):
    assert message in gvae(*words.split(), guided.path, code=2).stderr


def test_bad_checkpoints(gvae, guided):
    Path("cut").write_bytes(guided.path.read_bytes()[:-100])
    save_file({"a": torch.zeros(1)}, "foreign")
    header = read_header(guided.path)
    save_file(load_file(guided.path), "newer", {"gvae": header.model_copy(update={"format": 99}).model_dump_json()})
    save_file({"a": torch.zeros(1)}, "hollow", {"gvae": header.model_dump_json()})
    messages = {"cut": "cut short", "foreign": "not one that gvae wrote", "newer": "Upgrade", "hollow": "do not fit"}
    for name, message in (messages | {"ckpt.safetensors": "gvae train"}).items():
        assert message in gvae("traverse", name, code=2).stderr
