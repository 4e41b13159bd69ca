"""The audit's statistics and verdicts."""

import json
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import balanced_accuracy_score, r2_score

from gvae_cli import api
from gvae_cli.data import morphometry
from gvae_cli.data.column import Column
from gvae_cli.data.config import Preprocess
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.stores import ArrayStore
from gvae_cli.evaluation.bootstrap import Bootstrap, mean
from gvae_cli.evaluation.correlations import label_structure
from gvae_cli.evaluation.crosstalk import Crosstalk
from gvae_cli.evaluation.information import shared_information
from gvae_cli.evaluation.probes import predictions
from gvae_cli.evaluation.verdicts import verdict
from helpers import TINY, bars


def dataset(count, **columns):
    splits = {"train": np.arange(count)}
    return Dataset("test", ArrayStore(np.arange(count)[:, None]), Preprocess(shape=(1,)), columns, splits=splits)


def draws(count, per_subject=None):
    groups = per_subject and Column(np.arange(count) // per_subject * 1.0)
    return Bootstrap(replace(dataset(count), groups=groups), np.arange(count))


@given(st.integers(0, 99), st.integers(20, 200))
def test_agreement_is_scikit_learns_and_lies_in_its_interval(seed, count):
    random = np.random.default_rng(seed)
    labels = np.r_[0, 1, 2, random.integers(3, size=count - 3)]
    said = np.where(random.random(count) < 0.7, labels, random.integers(3, size=count))
    found = draws(count).agreement(said, labels, False) | draws(count).agreement(said, labels * 1.0, True)
    for key, measure in {"balanced_accuracy": balanced_accuracy_score, "r2": r2_score}.items():
        assert found[key] == pytest.approx(measure(labels, said))
        assert found[f"{key}_interval"][0] <= found[key] <= found[f"{key}_interval"][1]


@pytest.mark.parametrize(("hits", "count"), [(10, 10), (0, 30), (140, 200)])
def test_a_share_has_about_the_exact_binomial_interval(hits, count):
    exact = binomtest(hits, count).proportion_ci()
    assert draws(count).share("s", np.arange(count) < hits)["s_interval"] == pytest.approx(exact, abs=0.012)


def test_copies_of_one_subject_narrow_no_interval():
    values = np.random.default_rng(0).normal(size=40).repeat(9)
    by_image, by_subject = (np.ptp(draws(360, each).estimate("m", mean(values))["m_interval"]) for each in (None, 9))
    assert by_subject / by_image == pytest.approx(3, rel=0.15)
    assert "m_interval" not in draws(360, 120).estimate("m", mean(values))


def test_a_probe_cannot_read_a_label_by_knowing_the_subject():
    random, subjects = np.random.default_rng(0), np.arange(600) // 10
    z, labels = random.normal(size=(60, 4))[subjects], random.integers(2, size=60)[subjects] * 1.0
    assert np.mean(predictions(z, labels, np.arange(600), False)["nonlinear"] == labels) > 0.9
    assert np.mean(predictions(z, labels, subjects, False)["nonlinear"] == labels) < 0.7


@pytest.mark.parametrize("count", [60, 1000])
def test_the_heat_map_gives_noise_nothing_at_any_size(count):
    codes, noise = np.random.default_rng(0).normal(size=(2, count, 10))
    shares = shared_information(codes, [noise[:, 0], codes[:, 0], (codes[:, 1] > 0) * 1.0])
    assert shares[:, 0].mean() < 0.05
    assert shares[0, 1] > 0.99
    assert shares[1, 2] > 0.7


def test_correlations_and_lacking_combinations():
    age = np.linspace(20, 80, 300)
    site = np.arange(300) % 3
    sick, sites = Column(np.r_[np.nan, age[1:] > 55], ("false", "true")), Column(site * 1.0, ("a", "b", "c"))
    found = label_structure(dataset(300, age=Column(age), sick=sick, site=sites), ["age", "sick", "site"], ["sick"])
    assert [each["attributes"] for each in found["correlations"]] == [["age", "sick"], ["sick", "site"]]
    assert [each["value"] for each in found["correlations"]] == pytest.approx([0.85, 0], abs=0.02)
    assert [each["values"] for each in found["lacking"]] == [
        ["age over 60.07", "sick false"],
        ["age up to 40.13", "sick true"],
    ]


def test_chance_makes_no_correlation_and_no_lack():
    random = np.random.default_rng(0)
    columns = {f"c{i}": Column(random.integers(10, size=54) * 1.0, tuple("abcdefghij")) for i in range(6)}
    columns |= {f"v{i}": Column(random.normal(size=54)) for i in range(6)}
    found = label_structure(dataset(54, **columns), list(columns), list(columns)[:6])
    for measure in ("Cramér's V", "correlation ratio"):  # Uncorrected, both are about 0.4.
        assert np.mean([each["value"] for each in found["correlations"] if each["measure"] == measure]) < 0.15
    assert not any(each["attributes"] == ["c0", "c1"] for each in found["lacking"])


def test_a_draw_of_tied_labels_has_no_r2():
    labels = np.r_[np.full(28, 0.1), 1.7, 1.7]
    assert draws(30).agreement(labels + 0.01, labels, True)["r2_interval"] == pytest.approx([1, 1], abs=0.01)


def test_crosstalk_is_undone_unless_the_labels_are_one():
    random = np.random.default_rng(0)
    labels = random.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 500)

    def read(labels):
        return labels @ [[0.7, 0], [0.3, 1]] + random.normal(0, 0.05, labels.shape)

    corrected = Crosstalk(read(labels), labels)(read(np.add(labels, [0, 1])))
    assert (corrected - labels).mean(0) == pytest.approx([0, 1], abs=0.03)
    twice = np.c_[labels[:, 0], labels[:, 0] + random.normal(0, 1e-3, 500)]
    readings = twice.mean(1, keepdims=True) + random.normal(0, 0.2, twice.shape)
    assert np.array_equal(Crosstalk(readings, twice)(readings), readings)


def score(key, value, spread=0.02):
    return {key: value, f"{key}_interval": [value - spread, value + spread]}


def audited(reading=0.95, spread=0.02, flipped=0.95, changed=0.02, rebuilt=0.01, classifier=0.95, unexplained=0.2):
    real = {"real": score("balanced_accuracy", classifier) | {"chance": 0.5}}
    dial = score("flipped", flipped) | {
        "own_slots": score("balanced_accuracy", reading, spread) | {"chance": 0.5},
        "redrawn": 1.0,
        "side_effects": {"old": score("changed", changed) | {"reconstructed": rebuilt}},
    }
    shared = {"judge": {"sick": real, "old": real}, "reconstruction": {"unexplained": unexplained}}
    return shared | {"dials": {"sick": dial}, "labels": {"correlations": []}, "stalled": False}


@pytest.mark.parametrize(
    ("changes", "grade", "words"),
    [
        ({}, "works", "95.0% [93.0%, 97.0%]"),
        ({"reading": 0.517}, "failed", "no better than a guess"),
        ({"reading": 0.7}, "weak", "often misreads"),
        ({"spread": 0.4}, "weak", "Too few"),
        ({"reading": 0.5, "spread": 0.4}, "weak", "Too few"),
        ({"flipped": 0.8, "classifier": 0.82}, "works", "80.0%"),
        ({"flipped": 0.3}, "failed", "gives that class in 30.0%"),
        ({"flipped": 0.7}, "weak", "gives that class in 70.0%"),
        ({"changed": 0.3}, "weak", "Add old to --attrs"),
        ({"changed": 0.3, "rebuilt": 0.28}, "weak", "much as plain reconstruction"),
        ({"classifier": 0.6}, "weak", "can't be confirmed"),
        ({"unexplained": 0.8}, "weak", "lose much of the example"),
    ],
)
def test_verdicts(changes, grade, words):
    found = verdict("sick", audited(**changes))
    assert found["grade"] == grade
    assert words in " ".join([*found["reasons"], found["advice"]])
    assert bool(found["advice"]) == (grade != "works")


def test_a_run_that_stalled_is_not_told_to_train_longer():
    assert "longer" in verdict("sick", audited(flipped=0.7))["advice"]
    assert "longer" not in verdict("sick", audited(flipped=0.7) | {"stalled": True})["advice"]


def test_a_class_that_is_never_held_out_is_named():
    audit = audited()
    audit["dials"]["sick"]["own_slots"]["absent"] = ["rare"]
    assert verdict("sick", audit)["reasons"] == ["No scored example is of rare, so that goes unchecked."]


def test_a_handful_of_half_labelled_images_can_be_evaluated(gvae):
    made = bars(15)
    made["width"][::2], made["tall"][::3] = np.nan, np.nan
    np.savez("bars.npz", **made)
    gvae("train", "--data", "bars.npz", "--guide", "supervised", *TINY, "--out", "run")
    assert "works" not in gvae("eval", "run", "--report", "r.html").stdout


def test_an_attribute_with_no_values_to_set_says_why_it_has_no_verdict(gvae):
    np.savez("bars.npz", x=bars(200)["x"], many=np.array([f"c{i % 40}" for i in range(200)]))
    assert "No verdict on many" in gvae("train", "--data", "bars.npz", "--attrs", "many", *TINY).stdout


def test_a_coin_flip_fails_in_the_summary_in_eval_and_in_the_report(gvae, caplog):
    made, random = bars(600), np.random.default_rng(5)
    np.savez("bars.npz", x=made["x"], tall=made["tall"], coin=random.integers(2, size=600), patient=np.arange(600) // 4)
    options = {"backbone.hidden": 64, "backbone.width": 32, "data.test_share": 0.3}
    with caplog.at_level(logging.WARNING):
        api.train("bars.npz", attrs="tall,coin", group="patient", steps=400, batch_size=32, options=options, out="run")
    assert "Dial 'coin': failed" in caplog.text
    assert "Dial 'tall'" not in caplog.text

    ending = json.loads(Path("run/heldout.json").read_text())["audit"]
    audit = json.loads(gvae("eval", "run", "--metrics", "audit", "--json", "--report", "r.html").stdout)["audit"]
    assert audit["subjects"] == 45
    assert "patient" not in audit["judge"]
    for found in (ending, audit):
        assert {name: each["verdict"]["grade"] for name, each in found["dials"].items()} == {
            "tall": "works",
            "coin": "failed",
        }
    tall = audit["dials"]["tall"]
    assert tall["psnr"]["edited"] + 3 < tall["psnr"]["there_and_back"]
    assert tall["flipped"] == pytest.approx(np.mean(list(tall["flipped_to"].values())))
    page = Path("r.html").read_text()
    assert 'class="verdict failed"' in page
    assert f'alt="{tall["examples"]["worst_miss"][0]["id"]}, real"' in page

    summary = " ".join(gvae("train", "--resume", "--out", "run").stdout.split())
    assert "Dial coin: failed" in summary
    assert "Dial tall: works" in summary


def test_morphometry_measures_a_known_stroke():
    strokes = torch.zeros(3, 1, 28, 28)
    strokes[0, :, 2:26, 12:14], strokes[1, :, 2:26, 12:16] = 0.4, 0.8
    assert morphometry.intensity(strokes).tolist() == pytest.approx([102, 204, 0])
    assert morphometry.thickness(strokes).tolist() == pytest.approx([2, 4, 0], abs=0.3)


def test_morphometry_agrees_with_the_published_labels(real_data):
    test = np.load(real_data("morphomnist") / "test.npz")
    x = torch.from_numpy(test["x"][:200, None] / 255).float()
    assert np.abs(morphometry.intensity(x).numpy() - test["intensity"][:200]).mean() < 0.6
    assert np.abs(morphometry.thickness(x).numpy() - test["thickness"][:200]).mean() < 0.15
