"""Predictions, and their probabilities."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from gvae_cli import api
from gvae_cli.core import Attribute, Dial
from gvae_cli.model.calibration import calibrated
from helpers import block, patients

BINARY = Dial(name="sick", kind="choice", slots=(0,), classes=("no", "yes"))


def odds(z, labels, counts):
    attribute = Attribute(name="sick", kind="binary", classes=BINARY.classes, counts=counts)
    return calibrated(BINARY, attribute, z[:, None], labels.double())


def test_calibration_finds_the_true_probabilities_of_a_rare_class():
    generator = torch.Generator().manual_seed(0)
    labels = torch.rand(4000, generator=generator) < 0.1
    z = 2.0 * labels - 1 + torch.randn(4000, generator=generator)
    places = torch.linspace(-2, 3, 6).double()
    truth = (2 * places + np.log(1 / 9)).sigmoid()
    assert torch.allclose(odds(z, labels, (900, 100)).probabilities(places[:, None])[:, 1], truth, atol=0.04)


def test_a_few_right_answers_promise_little_and_fewer_promise_nothing():
    labels = torch.arange(10) % 2
    assert 0.8 < odds(2.0 * labels - 1, labels, (50, 50)).probabilities(torch.ones(1, 1).double())[0, 1] < 0.96
    assert odds(2.0 * labels[:4] - 1, labels[:4], (50, 50)).odds == ()


def test_it_gives_the_tables_own_words_and_units(gvae, clinic):
    (new := patients(200, seed=2)).drop(columns=["sick", "age"]).to_csv("new.csv", index=False)
    gvae("predict", shutil.copy(clinic.path, "lone.safetensors"), "--data", "new.csv", "--out", "p.csv")
    found = pd.read_csv("p.csv")
    assert list(found) == ["id", "sick", "age", "sick_prob_no", "sick_prob_yes"]
    assert found["id"].equals(new["patient_id"])
    assert (found["age"] - new["age"]).abs().median() < 5
    assert (right := (found["sick"] == new["sick"]).mean()) > 0.9
    assert found[["sick_prob_no", "sick_prob_yes"]].max(axis=1).mean() == pytest.approx(right, abs=0.07)
    pd.testing.assert_frame_equal(clinic.predict(new), found, check_dtype=False, rtol=1e-4)


def test_files_keep_their_names_and_training_examples_are_pointed_out(gvae, guided, blocks):
    assert "trained on 243 of these 300" in gvae("predict", guided.path).stderr
    found = pd.read_csv("predictions.csv")
    assert (found["id"].str.partition("/")[0] == found["class"]).mean() > 0.95
    assert np.allclose(found.filter(like="_prob_").sum(axis=1), 1, atol=1e-5)
    assert len(guided.predict(split="test")) == 30
    assert guided.predict([file := blocks / "tall/tall3.png"]).iloc[0, :2].tolist() == [str(file), "tall"]


def test_without_validation_there_are_classes_but_no_probabilities(blocks, said):
    model = api.train(blocks, guide="supervised", steps=1, options={"data.validation_share": 0})
    assert list(model.predict(blocks)) == ["id", "class"]
    assert "no probabilities for class" in said()


def test_a_model_with_no_dial_has_nothing_to_predict(blocks):
    with pytest.raises(api.UserError, match="no dial to read"):
        api.train(blocks, guide="none", steps=1).predict(blocks)


def test_an_image_file_needs_no_extension(guided, blocks):
    Path("scan").write_bytes((path := blocks / "tall/tall0.png").read_bytes())
    assert np.array_equal(guided.encode("scan"), guided.encode(path))


def test_a_grey_model_renders_a_colour_array_with_its_channels_last(gvae, guided):
    np.save("colour.npy", np.stack([block(10, 3, 3, 6)] * 2)[..., None].repeat(3, 3))
    gvae("edit", guided.path, "colour.npy", "--set", "class=wide", "--rendered", "--out", "out")
    assert np.load("out/colour.npy").shape == (2, 16, 16, 1)
