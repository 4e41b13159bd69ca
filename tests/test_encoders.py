"""Few-shot classification of a user's photographs by a pretrained encoder."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import save_file

from gvae_cli import api
from gvae_cli.evaluation import encoders
from helpers import save

NAME = "timm:test_resnet.r160_in1k"


@pytest.fixture
def offline(monkeypatch):
    """The default encoder becomes a tiny network with seeded random weights."""
    torch.manual_seed(0)
    monkeypatch.setattr(encoders, "published", lambda *_, **__: timm.create_model("test_resnet"))


def write_spots(root, classes, each, seed=0, side=24):
    """Noise, with a patch of the class's colour in the middle."""
    random, colours = np.random.default_rng(seed), np.random.default_rng(0).integers(0, 256, (classes, 3))
    for label, colour in enumerate(colours):
        for index in range(each):
            image = random.integers(0, 256, (side, side, 3))
            image[side // 3 : -side // 3, side // 3 : -side // 3] = colour
            save(image.astype(np.uint8), Path(root, f"c{label}", f"{index}.png"))
    return root


def cells(result, row="model"):
    return {(cell["ways"], cell["shots"]): cell for cell in json.loads(result.stdout)[row]}


def test_a_few_classes_are_all_scored_with_no_training(gvae, offline):
    result = gvae("fewshot", "--data", write_spots("few", 3, 4, side=140), "--episodes", 20, "--json")
    assert "under 8 classes" in result.stderr
    assert list(cells(result)) == list(cells(result, "pixels")) == [(3, 1)]
    assert cells(result)[3, 1]["accuracy"] > 0.9
    assert not Path("runs").exists()


def test_photographs_get_the_encoder_unless_a_model_is_asked_for(gvae, offline):
    words = ["fewshot", "--data", write_spots("many", 12, 4), "--episodes", 5, "--json"]
    assert json.loads(gvae(*words).stdout)["encoder"] == encoders.DEFAULT
    trained = json.loads(gvae(*words, "--steps", 2).stdout)
    assert "encoder" not in trained
    assert json.loads(gvae(*words).stdout)["checkpoint"] == trained["checkpoint"]


def test_a_copy_is_never_its_own_example(gvae, offline):
    write_spots("few", 2, 3)
    for path in list(Path("few").glob("*/*.png")):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    assert cells(gvae("fewshot", "--data", "few", "--episodes", 5, "--json"))[2, 1]["queries"] == 2


def test_the_option_that_a_refusal_names_is_taken(gvae, offline):
    for path in list(Path(write_spots("masked", 3, 4)).glob("*/*.png")):
        save(np.zeros((24, 24, 3), np.uint8), path.with_stem(f"{path.stem}_mask"))
    with pytest.raises(api.UserError, match=r"--opt data\.companions=skip"):
        api.fewshot(data="masked")
    result = gvae("fewshot", "--data", "masked", "--episodes", 5, "--opt", "data.companions=skip", "--json")
    assert json.loads(result.stdout)["images"] == 12
    gvae("fewshot", "--support", "masked", "--query", "masked", "--opt", "data.companions=skip")
    assert len(pd.read_csv("predictions.csv")) == 12


def test_own_images_are_labelled_with_no_checkpoint(gvae, offline):
    write_spots("support", 3, 2), write_spots("query", 3, 3, seed=1)
    Path("support/c0/0.png").unlink()
    gvae("fewshot", "--support", "support", "--query", "query", "--crop", 16)
    table = pd.read_csv("predictions.csv")
    assert table["class"].tolist() == [name[:2] for name in table["id"]]


def test_a_label_does_not_depend_on_the_other_queries():
    write_spots("support", 3, 2), write_spots("query", 3, 3, seed=1)
    save_file(timm.create_model("test_resnet").state_dict(), "own.safetensors")
    every, few = (
        api.classify("support", each, encoder=NAME, weights="own.safetensors") for each in ("query", "query/c0")
    )
    np.testing.assert_allclose(every["margin"][:3], few["margin"], atol=1e-4)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--encoder resnet18", "takes timm:NAME"),
        ("--encoder timm:hf-hub:someone/model", "takes timm:NAME"),
        ("--encoder timm:resnet18.a1_in2k", "resnet18.a1_in1k"),
        ("--weights absent.safetensors", "not a file"),
        ("run --encoder timm:resnet18", "has its own network"),
        ("--steps 5", "Leave out --steps"),
        ("--split validation", "scored on every class"),
        ("--crop wide", "data.crop"),
        ("--opt train.lr=1", "data.companions"),
        ("--opt data.companions=maybe", "Bad setting data.companions"),
        ("run --opt data.companions=skip", "has its own network"),
        ("--out scores.csv", "add --json"),
    ],
)
def test_refusals(gvae, words, message):
    assert message in gvae("fewshot", "--data", write_spots("few", 2, 3), *words.split(), code=2).stderr


@pytest.mark.skipif(not os.environ.get("GVAE_TEST_DOWNLOADS"), reason="it downloads weights")
def test_the_real_encoder(gvae):
    """Chance is a quarter. Two of the four colours are dark, and the noise is strong."""
    assert cells(gvae("fewshot", "--data", write_spots("few", 4, 4), "--json"))[4, 1]["accuracy"] > 0.7
