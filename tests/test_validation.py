"""Validation while training, and how a run ends."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gvae_cli import api
from gvae_cli.api.watching import Watcher
from gvae_cli.config.schema import TrainConfig
from gvae_cli.data.column import Column
from gvae_cli.data.config import DataConfig, Preprocess
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.splits import with_splits
from gvae_cli.data.stores import ArrayStore
from gvae_cli.evaluation.validation import overfitting, validator_for
from gvae_cli.storage.header import Position
from gvae_cli.training.schedule import Schedule
from gvae_cli.training.signals import Interrupted
from helpers import TINY, history, plan_for, same_weights, trainer_for

QUICK = {"backbone.hidden": 64, "backbone.depth": 1, "guide.supervised.inhibition": "none", "train.validate_every": 20}
NOISE = {"backbone": "mlp-vae", "guide": "supervised", "batch_size": 32, "lr": 0.02, "device": "cpu"}
FLAGS = [f"--{key.replace('_', '-')}={value}" for key, value in (NOISE | {"data": "noise.npz"}).items()]
FLAGS += [f"--opt={key}={value}" for key, value in QUICK.items()]


@pytest.fixture(autouse=True)
def noise(in_empty_folder):
    """Random images with random labels, which can only be memorised."""
    random = np.random.default_rng(1)
    arrays = {"x": random.integers(0, 256, (200, 12, 12), np.uint8), "coin": (random.random(200) < 0.4) * 1}
    np.savez("noise.npz", **arrays)
    return arrays


def train(out, data="noise.npz", **arguments):
    return api.train(data, **NOISE | arguments, options=QUICK, out=out)


def ending(folder):
    return json.loads(Path(folder, "heldout.json").read_text())


def validation_losses(folder):
    return {line["step"]: line["val_loss"] for line in history(folder) if "val_loss" in line}


@given(st.integers(2, 300), st.integers(1, 9), st.sampled_from([0, 0.1, 0.5]), st.integers(2, 50))
def test_validation_comes_out_of_training_and_keeps_subjects_whole(count, each, share, limit):
    subjects = Column.of_names([f"s{i // each}" for i in range(count)])
    data = Dataset("d", ArrayStore(np.arange(count)[:, None]), Preprocess(shape=(1,)), groups=subjects)
    splits = with_splits(data, DataConfig(validation_share=share, validation_limit=limit)).splits
    without = with_splits(data, DataConfig(validation_share=0)).splits
    assert np.array_equal(splits["test"], without["test"])
    assert np.array_equal(np.union1d(splits["train"], splits["validation"]), without["train"])
    assert not set(subjects.values[splits["train"]]) & set(subjects.values[splits["validation"]])
    assert len(splits["validation"]) <= limit + 2 * each
    subjects_left = len(set(subjects.values[without["train"]]))
    assert len(splits["validation"]) != 1
    if subjects_left < 5 or not share:
        assert not len(splits["validation"])
    elif len(without["train"]) == subjects_left * each and each > 1:
        assert len(splits["validation"])


def test_a_few_large_classes_all_stay_in_training():
    digit = Column.of_names([str(i % 10) for i in range(9000)])
    splits = {"train": np.arange(8000), "test": np.arange(8000, 9000)}
    data = Dataset(
        "d", ArrayStore(np.arange(9000)[:, None]), Preprocess(shape=(1,)), {"c": digit}, ("c",), splits=splits
    )
    data = with_splits(data, DataConfig(hold_out_classes=True))
    assert (len(data.classes_in("train")), len(data.splits["validation"])) == (10, 500)


def test_the_datas_own_validation_split_loses_the_subjects_of_other_splits():
    splits = {"train": np.array([0, 1]), "validation": np.array([2, 3, 4, 5]), "test": np.array([6])}
    groups = Column.of_names(list("abaccdd"))
    data = Dataset("d", ArrayStore(np.arange(7)[:, None]), Preprocess(shape=(1,)), splits=splits, groups=groups)
    assert with_splits(data, DataConfig(group="subject")).splits["validation"].tolist() == [3, 4]


@pytest.mark.parametrize("offset", [0, 6000])
def test_overfitting_is_seen_whatever_constant_the_loss_holds(offset):
    def lines(losses):
        return [{"step": i, "val_loss": offset + loss, "train_loss": -i} for i, loss in enumerate(losses)]

    assert overfitting(lines([200, 120, 100, *range(102, 130, 2)]))["step"] == 2
    assert overfitting(lines([200, 150, 130, 120, 110, 105, 102, 100, 100.5])) is None


def test_the_default_budget_ends_early_with_its_best_model(gvae):
    result = gvae("train", *FLAGS, "--out", "run")
    model, losses = api.load("run", "cpu").trained, validation_losses("run")
    best = min(losses, key=losses.get)
    assert model.header.finished
    assert best == ending("run")["kept_step"] < model.header.step < model.config.train.steps / 2
    assert f"went back to step {model.header.cooling.origin}," in result.stdout
    assert all(words in result.stderr for words in ("validation at step", "coin ", "Cooling down"))
    assert Image.open("run/curves.png").width > 1000

    trainer = trainer_for("noise.npz", "supervised", QUICK, backbone="mlp-vae", batch_size=32)
    (network := trainer.learner.network).load_state_dict(model.network.state_dict())
    assert validator_for(trainer.plan, network.eval(), model.device)()["val_loss"] == pytest.approx(losses[best])


def test_an_explicit_budget_runs_to_its_end_and_says_if_it_overfitted(gvae):
    assert "The run overfitted" in gvae("train", *FLAGS, "--steps", 600, "--out", "run").stdout
    assert history("run")[-1]["step"] == 600
    found = ending("run")
    assert found["training"]["dials"]["coin"]["accuracy"] > 0.95 > 0.8 > found["dials"]["coin"]["accuracy"]


def test_a_run_that_improves_to_the_end_has_not_overfitted(guided):
    assert len(validation_losses(guided.path.parent)) > 3
    assert ending(guided.path.parent)["overfitted"] is None


def test_the_baselines_are_the_mean_image_and_the_commonest_class(noise):
    train("run", steps=1)
    found, splits, x = ending("run"), plan_for("noise.npz").data.splits, noise["x"] / 255
    error = ((x[splits["test"]] - x[splits["train"]].mean(0)) ** 2).mean()
    assert found["baseline"]["squared_error"] == pytest.approx(error)
    assert found["baseline"]["dials"]["coin"]["accuracy"] == (noise["coin"][splits["test"]] == 0).mean()
    assert [each["images"] for each in (found["training"], found["validation"], found)] == [162, 18, 20]


def test_test_data_decides_nothing(noise):
    train("first")
    rows = plan_for("noise.npz").data.splits["test"]
    noise["x"][rows], noise["coin"][rows] = 255 - noise["x"][rows] // 2, 1 - noise["coin"][rows]
    np.savez("other.npz", **noise)
    train("second", "other.npz")
    assert same_weights("first", "second")
    assert ending("first")["squared_error"] != ending("second")["squared_error"]


def test_validating_leaves_training_as_it_was(blocks):
    for every in (1, 1000):
        options = {"train.validate_every": every, "backbone.width": 0.125}
        brief = {"steps": 4, "batch_size": 8, "device": "cpu", "out": str(every)}
        api.train(blocks, backbone="ali-vae", guide="supervised", options=options, **brief)
    assert same_weights("1", "1000")


def test_a_run_that_is_stopped_at_every_report_ends_the_same():
    class Stopper(Watcher):
        def reported(self, report):
            os.kill(os.getpid(), signal.SIGTERM)

    assert train("whole").trained.header.cooling
    arguments = NOISE | {"options": QUICK}
    while not (Path("broken").exists() and api.load("broken").trained.header.finished):
        with pytest.raises(Interrupted):
            api.train("noise.npz", **arguments, out="broken", watcher=Stopper())
        arguments = {"resume": True, "device": "cpu"}
    assert same_weights("whole", "broken")
    assert validation_losses("whole") == validation_losses("broken")


def test_a_config_repeats_the_early_end_unless_it_is_given_a_budget():
    train("first")
    api.train(config="first/config.toml", out="again", device="cpu")
    assert same_weights("first", "again")
    assert plan_for(None, config=Path("first/config.toml"), steps=900).config.train.patience == 0
    assert plan_for("noise.npz", options={"train.patience": 0.3, "train.steps": 9}).config.train.patience == 0.3
    assert plan_for("noise.npz", recipe="paper").config.train.patience == 0


@given(st.lists(st.floats(0, 1), min_size=40, max_size=40), st.floats(0.01, 1))
def test_a_schedule_never_passes_its_budget_and_ends_cold(losses, patience):
    config = TrainConfig(steps=400, patience=patience, validate_every=10)
    schedule, progress = Schedule(config, 400, Position()), 0
    while not schedule.over:
        assert progress < (progress := schedule.progress(0.5)) < 1
        assert 0 < (last := schedule.learning_rate(0.5)) <= config.lr
        schedule.step += 1
        if schedule.validates and not schedule.improved(losses[schedule.step // 10 - 1]):
            schedule.starts_cooling()
    assert schedule.step <= 400
    assert last < config.lr / 20
    assert schedule.best.loss == min(losses[: schedule.step // 10])


@pytest.mark.parametrize(("slope", "stops"), [(-1, False), (0, True), (1, True)])
def test_one_lucky_validation_does_not_end_a_run_that_is_improving(slope, stops):
    schedule = Schedule(TrainConfig(steps=40, patience=0.2, validate_every=1), 40, Position())
    while not schedule.over:
        schedule.step += 1
        if not schedule.improved(-100 if schedule.step == 5 else slope * schedule.step):
            schedule.starts_cooling()
    assert (schedule.step < 40) == stops


def test_sets_of_new_classes_are_told_apart_in_validation():
    trainer = trainer_for("glyphs", "supervised", {"backbone.width": 4}, backbone="neural-statistician")
    data = trainer.plan.data
    assert not set(data.classes_in("validation")) & set(data.classes_in("train"))
    assert validator_for(trainer.plan, trainer.learner.network.eval(), torch.device("cpu"))()["val_episodic"] > 100


def test_with_too_few_examples_it_says_so(gvae):
    np.save("few.npy", np.random.default_rng(0).random((5, 8, 8)))
    assert "too few examples to validate" in gvae("train", "--data", "few.npy", *TINY).stdout


def test_a_class_that_validation_lacks_is_named_and_gives_no_balanced_accuracy(gvae, noise):
    noise["coin"][plan_for("noise.npz").data.splits["validation"]] = 0
    np.savez("noise.npz", **noise)
    assert "no example of true" in gvae("train", *FLAGS, "--steps", 1, "--out", "run").stdout
    assert "balanced_accuracy" not in ending("run")["validation"]["dials"]["coin"]


def test_validation_is_not_fooled_by_stale_batch_norm_and_leaves_it_as_it_was(portraits):
    def measured(batches, stale):
        trainer = trainer_for(
            portraits, "supervised", {"backbone.width": 16, "train.norm_batches": batches}, batch_size=16
        )
        network = trainer.learner.network
        for name, buffer in network.named_buffers():
            buffer += stale * name.endswith("running_mean") if buffer.is_floating_point() else 0
        before = [each.clone() for each in network.buffers()]
        found = trainer.run_validation(validator_for(trainer.plan, network, trainer.world.device))
        assert all(map(torch.equal, before, network.buffers()))
        return found["val_loss"]

    assert measured(3, stale=-3) == pytest.approx(measured(3, stale=0), rel=1e-3)
    assert measured(0, stale=-3) != pytest.approx(measured(0, stale=0), rel=0.05)
