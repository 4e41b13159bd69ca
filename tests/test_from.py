"""`train --from`, and `compare`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from gvae_cli import api
from gvae_cli.api.datasets import data_for
from gvae_cli.api.watching import Watcher
from gvae_cli.storage.examples import read_record
from helpers import bars, patients, same_weights

STILL = {"steps": 1, "lr": 1e-12, "batch_size": 8}
OLD, NEW = patients(400), patients(200, seed=1)


def ids(model, *splits):
    record = read_record(model.path, model.trained.header)
    return {each for split in splits for each in record.ids_of(record.splits[split])}


def test_it_goes_on_with_the_same_weights_split_and_settings(gvae, guided, blocks):
    before = guided.path.read_bytes()
    gvae("train", "--from", guided.path.parent, "--steps", 1, "--lr", 1e-12, "--out", "more")
    more, files = api.load("more"), sorted(blocks.glob("*/*1.png"))
    assert torch.allclose(more.encode(files)[:, :3], guided.encode(files)[:, :3], atol=1e-4)
    assert [ids(more, split) == ids(guided, split) for split in ("train", "validation", "test")] == [True] * 3
    assert (more.trained.config.backbone, more.names) == (guided.trained.config.backbone, guided.names)
    assert guided.path.read_bytes() == before
    assert str(guided.path.parent) not in more.trained.header.model_dump_json()


@pytest.mark.parametrize(
    ("backbone", "options"),
    [
        ("conv-vae", {"backbone.waves": 2}),
        ("conv-vae", {"backbone.network": "photo"}),
        ("ali-vae", {}),
        ("mlp-vae", {}),
    ],
)
def test_a_new_attribute_moves_the_latents_and_leaves_the_network_as_it_was(backbone, options):
    np.savez("bars.npz", **bars(120))
    first = api.train("bars.npz", attrs="width", backbone=backbone, options=options, steps=5, batch_size=8)
    second = api.train(from_=first, attrs="tall,width", **STILL)
    assert second.names[:2] == ["z1_tall", "z2_width"]
    old, new = (each.trained.network.backbone for each in (first, second))
    for norm, own in zip(old.buffers(), new.buffers(), strict=True):  # A step moves them, at any learning rate.
        own.copy_(norm)
    x, z = torch.rand(4, 1, *first.preprocess.shape), torch.randn(4, len(second.names))
    assert torch.allclose(new.encode(x).mean[:, 1:], old.encode(x).mean, atol=1e-4)
    assert torch.allclose(new.encode(x).logvar[:, 1:], old.encode(x).logvar, atol=1e-4)
    assert torch.allclose(new.decode(z), old.decode(z[:, 1:]), atol=1e-4)


def test_an_unguided_model_gains_dials_and_a_dropped_one_is_named(said):
    np.savez("bars.npz", **bars(120))
    model = api.train(from_=api.train("bars.npz", **STILL), attrs="width", **STILL)
    assert list(model.dials) == ["width"]
    assert list(api.train(from_=model, attrs="tall", **STILL).dials) == ["tall"]
    assert "no dial for width" in said()


def test_what_was_trained_on_is_never_held_out_in_any_generation(clinic):
    renamed = pd.concat([OLD, NEW]).assign(patient_id=lambda table: "X" + table["patient_id"])
    child = api.train(renamed, from_=clinic, options={"data.split_seed": 5}, **STILL)
    met, tested = ({f"X{each}" for each in ids(clinic, *splits)} for splits in (("train", "validation"), ("test",)))
    assert not ids(child, "test") & met
    assert tested < ids(child, "test")
    assert not ids(child, "validation") & {f"X{each}" for each in ids(clinic, "train")}
    assert len(data_for(child.trained).splits["test"]) == len(ids(child, "test"))
    grandchild = api.train(patients(100, seed=3), from_=api.train(NEW, from_=clinic, **STILL), **STILL)
    assert grandchild.evaluate(OLD, metrics="elbo")["left_out"] == len(met)


def test_a_published_split_loses_what_the_earlier_model_met(clinic, said):
    child = api.train(pd.concat([OLD.assign(split="test"), NEW.assign(split="train")]), from_=clinic, **STILL)
    assert ids(child, "test") == ids(clinic, "test")
    assert "Leaving out 360 test rows that the earlier model met" in said()


def test_subjects_stay_on_their_side():
    def visits(seed):
        return patients(200, seed).assign(subject=[f"s{number % 40}" for number in range(200)])

    first = api.train(visits(0), attrs="sick", group="subject", **STILL)
    second = api.train(visits(1), from_=first, options={"data.split_seed": 1}, **STILL)
    assert {int(each[3:]) % 40 for each in ids(second, "test")} == {int(each[3:]) % 40 for each in ids(first, "test")}


def test_a_corrected_row_is_still_the_same_patient(clinic):
    corrected = pd.concat([OLD.assign(height=OLD["height"].round(1) + 0.001), NEW])
    child = api.train(corrected, from_=clinic, options={"data.split_seed": 5}, **STILL)
    assert not ids(child, "test") & ids(clinic, "train", "validation")
    assert clinic.evaluate(corrected, metrics="elbo")["left_out"] == 360


def test_a_file_that_changed_in_place_is_still_the_same_image(blocks):
    first = api.train(shutil.copytree(blocks, "d"), **STILL)
    for path in Path("d").glob("*/*.png"):
        Image.open(path).point(lambda value: value - 9 * (value > 9)).save(path)
    assert ids(api.train(from_=first, options={"data.split_seed": 5}, **STILL), "test") == ids(first, "test")


def test_subjects_that_the_earlier_run_did_not_know_are_not_called_held_out(clinic):
    subjects = [f"s{number % 40}" for number in range(600)]
    for table, checked in (
        (NEW.assign(subject=subjects[:200]), False),
        (pd.concat([OLD, NEW]).assign(subject=range(600)), True),
    ):
        assert api.train(table, from_=clinic, group="subject", **STILL).trained.header.checked is checked


def test_data_from_memory_goes_along():
    child = api.train(from_=api.train(NEW, attrs="sick", out="first", **STILL), **STILL)
    shutil.rmtree("first")
    assert len(child.predict()) == 200


def test_unrelated_tables_have_different_test_sets():
    runs = [api.train(patients(60, seed).drop(columns="patient_id"), attrs="sick", **STILL) for seed in (0, 1)]
    assert api.compare(runs)["same_test_set"] is False


def test_from_a_lone_checkpoint_nothing_is_called_held_out(gvae, clinic):
    NEW.to_csv("new.csv", index=False)
    lone = shutil.copy(clinic.path, "lone.safetensors")
    assert "does not say where its data is" in gvae("train", "--from", lone, code=2).stderr
    said = gvae("train", "--from", lone, "--data", "new.csv", "--steps", 1, "--out", "run").stdout
    assert "held out" not in said.lower()
    assert not api.load("run").evaluate(metrics="elbo")["checked"]


def test_it_resumes_to_the_same_end(clinic):
    class Crash(Watcher):
        def reported(self, report):
            if report.position.step > 10:
                raise KeyboardInterrupt

    both = pd.concat([OLD, NEW])
    options = {"data.split_seed": 5, "train.log_every": 10, "train.save_seconds": 0}
    api.train(both, from_=clinic, steps=30, options=options, out="whole")
    with pytest.raises(KeyboardInterrupt):
        api.train(both, from_=clinic, steps=30, options=options, out="broken", watcher=Crash())
    api.train(resume=True, out="broken")
    assert same_weights("whole", "broken")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--backbone", "mlp-vae"], "keeps the model's backbone"),
        (["--opt", "backbone.hidden=8"], "keeps the model's network"),
        (["--image-size", "8"], "keeps the model's image size"),
        (["--crop", "8"], "keeps the model's image size, crop"),
    ],
)
def test_it_refuses_another_network(gvae, guided, words, message):
    assert message in gvae("train", "--from", guided.path, *words, "--out", "run", code=2).stderr
    assert not Path("run").exists()


def test_compare_shows_what_differs_and_how_each_did(gvae, clinic):
    api.train(from_=clinic, steps=20, batch_size=16, out="more")
    said = " ".join(gvae("compare", clinic.path.parent, "more").stdout.split())
    assert "train.batch_size 64 16" in said
    assert "train.weight_decay" not in said
    assert "All were scored on the same examples" in said
    assert Image.open("comparison.png").width > 1000
    found = json.loads(gvae("compare", clinic.path, "more", "--json").stdout)
    own = json.loads(clinic.path.with_name("heldout.json").read_text())["audit"]["dials"]["age"]
    assert found["runs"][0]["held_out"]["audit"]["dials"]["age"] == own
    assert "R² {:.3f} [{:.3f}, {:.3f}]".format(own["own_slots"]["r2"], *own["own_slots"]["r2_interval"]) in said
    assert f"age {own['verdict']['grade']}" in said


def test_compare_says_when_the_test_sets_differ(blocks, guided):
    smaller = api.train(blocks, image_size=32, **STILL)
    other = api.train(blocks, options={"data.split_seed": 1}, **STILL)
    found = api.compare(guided, smaller, other)
    assert [run["test_set"] for run in found["runs"]] == ["A", "A", "B"]
    assert found["same_test_set"] is False
    assert "The test sets differ" in repr(found)
    assert "different sizes" in repr(found)
    lone = api.compare(guided, shutil.copy(smaller.path, "lone.safetensors"))
    assert (lone["same_test_set"], lone["runs"][1]["held_out"]) == (None, None)
