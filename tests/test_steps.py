"""Relative edits, values from a table, and values outside the training range."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gvae_cli import api
from gvae_cli.core import Dial, UserError
from helpers import bars, measure_bars, patients, save

AGE = Dial(name="age", kind="linear", slots=(0,), offset=50, unit=10, span=(-5, 3), suffix="y")
NEW = patients(60, seed=3)


@pytest.fixture(scope="module")
def widener(tmp_path_factory):
    found = bars(1500)
    labels = {"width": found["width"], "CD4+": found["tall"]}
    return api.train(found["x"], labels, steps=600, batch_size=32, out=tmp_path_factory.mktemp("bars") / "run")


@pytest.fixture
def files():
    for number, image in enumerate(bars(4, seed=1)["x"]):
        save((255 * image).astype(np.uint8), Path(f"in/{number:02}.png"))


@given(st.floats(-3, 3), st.floats(0, 50))
def test_a_step_counts_from_where_the_dial_is(now, step):
    assert AGE.latents(f"+={step}y", now) == pytest.approx([now + step / 10])
    assert AGE.latents(f"-={step}", now) == pytest.approx([now - step / 10])


def test_a_sign_is_ambiguous_only_where_values_are_never_negative():
    for value, remedy in (("+10", r"age\+=10 for a step, or age=10"), ("-10", "age-=10")):
        with pytest.raises(UserError, match=remedy):
            AGE.latents(value)
    assert AGE.model_copy(update={"span": (-6, 3)}).latents("+10") == AGE.latents(10) == [-4]


@pytest.mark.parametrize("step", [1.5, -1.5])
def test_a_step_lands_within_a_fifth_of_itself(widener, step):
    found = bars(200, seed=1)
    x = torch.tensor(found["x"][np.abs(found["width"] + step - 6) < 2])[:, None]
    edited = widener.edit(x, width=f"{'+' if step > 0 else '-'}={abs(step)}")
    assert np.median(np.abs(measure_bars(edited)["width"] - measure_bars(x)["width"] - step)) < abs(step) / 5


def test_a_step_moves_a_rows_own_label(clinic):
    young = NEW[NEW["age"] < 60]
    edited = clinic.edit(young, age="+=10")
    assert edited["age"].equals(young["age"] + 10)
    assert (edited["pressure"] - young["pressure"]).median() == pytest.approx(8, abs=1.6)


def test_a_rows_range_goes_by_its_own_label(clinic, said):
    clinic.edit(NEW, age=79)
    assert "outside" not in said()
    clinic.edit(NEW, age=81)
    assert "'age' is set to 81. That is outside its training range, 20 to 79" in said()


def test_the_command_takes_steps_and_names_that_end_in_a_sign(gvae, widener, files):
    gvae("edit", widener.path, "in", "--set", "width -= 0.01", "--set", "CD4+=true", "--out", "out")
    table = pd.read_csv("out/edits.csv")
    assert np.allclose(table["width_wanted"] - table["width_before"], -0.01, atol=1e-4)
    assert table["CD4+_wanted"].all()
    for words, message in {
        ("width=+1",): "ambiguous",
        ("CD4++=1",): "has classes",
        ("width=5", "width+=1"): "given twice",
    }.items():
        assert message in gvae("edit", widener.path, "in", *(f"--set={each}" for each in words), code=2).stderr


@pytest.mark.parametrize("words", [("edit", "in"), ("edit", "in", "--rendered"), ("sample",)])
def test_a_value_outside_the_training_range_is_reported_with_it(gvae, widener, files, words):
    said = gvae(words[0], widener.path, *words[1:], "--set", "width=12").stderr
    assert "'width' is set to 12.0. That is outside its training range, 2.0 to 10.0" in said
    assert "outside" not in gvae(words[0], widener.path, *words[1:], "--set", "width=9").stderr


def test_each_file_takes_its_values_from_a_table(gvae, widener, files):
    Path("v.csv").write_text("image;width;note\n3;7,5;a\n00.png;4;b\n1;;c\n")
    said = gvae("edit", widener.path, "in", "--values", "v.csv", "--out", "out").stderr
    table = pd.read_csv("out/edits.csv")
    assert table["width_wanted"][[0, 3]].tolist() == pytest.approx([4, 7.5])
    assert table["result"][1:3].tolist() == ["unchanged"] * 2
    assert table["width_wanted"].isna().tolist() == [False, True, True, False]
    widener.edit_files("in", table=pd.DataFrame({"image": ["3", "00.png"], "width": [7.5, 4]}), out="same")
    assert pd.read_csv("same/edits.csv").equals(table)
    assert "no row for 1 example" in said
    assert "no dial: note" in said
    Path("v.csv").write_text("image,width\n00.png,4\n00.png,5\n")
    assert "same example" in gvae("edit", widener.path, "in", "--values", "v.csv", code=2).stderr


def test_rows_take_their_steps_by_id(gvae, clinic):
    NEW.to_csv("t.csv", index=False)
    pd.DataFrame({"patient_id": NEW["patient_id"], "age+=": np.arange(60) % 5 - 2})[::-1].to_csv("v.csv", index=False)
    gvae("edit", clinic.path, "t.csv", "--values", "v.csv", "--out", "out")
    assert (pd.read_csv("out/t.csv")["age"] - NEW["age"]).tolist() == (np.arange(60) % 5 - 2).tolist()


def test_a_dial_that_failed_its_audit_is_named(said):
    model = api.train(patients(200), {"luck": np.random.default_rng(5).normal(size=200)}, steps=50)
    model.edit(NEW, luck="+=1")
    model.predict(NEW)
    assert "'luck' failed its audit" in said()
    assert "often misreads 'luck'" in said()


def test_a_short_step_in_a_photograph_is_not_lost_in_the_decoders_drift(portraits):
    def skin(x):
        return x[:, :, 7:12, 6:10].mean((1, 2, 3))

    x = (
        torch.tensor(np.stack([Image.open(path) for path in sorted(portraits.glob("*/*.png"))])).permute(0, 3, 1, 2)
        / 255
    )
    options = {"backbone.width": 32, "train.perceptual": 0, "train.regularisation": [0.5, 0.5]}
    model = api.train(x, {"skin": skin(x)}, latent_dim=12, steps=300, batch_size=32, options=options)
    step = float(skin(x).std()) / 50
    assert ((skin(model.edit(x[::4], skin=f"+={step}")) - skin(x[::4])) / step - 1).abs().median() < 0.3
