"""The loop's guarantees."""

import itertools
import json
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gvae_cli import api
from gvae_cli.api.datasets import data_for
from gvae_cli.data.batches import Shuffled
from gvae_cli.storage.header import read_header
from gvae_plugins.objectives.vae import Vae
from helpers import GVAE, TINY, kind_of_block, same_weights, trainer_for


def test_model_and_adversary_never_move_each_other(blocks):
    trainer = trainer_for(blocks, "supervised", {"guide.supervised.inhibition": "reversed"})
    learner = trainer.learner
    model, (rival,) = learner.parameters, learner.rivals

    def moved_by(update):
        before = [[p.clone() for p in side] for side in (model, rival)]
        result = update()
        return result, [
            any(not torch.equal(*pair) for pair in zip(*sides, strict=True))
            for sides in zip(before, (model, rival), strict=True)
        ]

    batch = trainer.batches.training(*trainer.feed(0))
    (_, step), moved = moved_by(lambda: learner.update_model(batch))
    assert moved == [True, False]
    assert all(p.grad is None for p in rival)
    gradients = [p.grad.clone() for p in model]
    assert moved_by(lambda: learner.update_adversaries(step))[1] == [False, True]
    assert all(torch.equal(p.grad, gradient) for p, gradient in zip(model, gradients, strict=True))


def test_the_guide_learns_and_the_unguided_model_does_not(blocks, guided):
    plain = api.train(blocks, guide="none", steps=400, batch_size=32, options={"backbone.hidden": 64}, device="cpu")
    data = data_for(guided.trained)
    x, labels = data.examples(data.splits["test"]), data.columns["class"].values[data.splits["test"]]
    assert (guided.encode(x)[:, :3].argmax(1).numpy() == labels).mean() > 0.95
    assert (plain.encode(x)[:, :3].argmax(1).numpy() == labels).mean() < 0.7
    assert (kind_of_block(guided.edit(x, {"class": "tall"})) == "tall").mean() > 0.8


@given(st.integers(2, 40), st.integers(2, 50), st.integers(0, 9))
def test_every_epoch_sees_every_image_once(images, batch_size, seed):
    rows = np.arange(images) * 3
    sampler = Shuffled(rows, batch_size, seed)
    stream = np.concatenate([sampler(step) for step in range(images)]).reshape(batch_size, images)
    assert (np.sort(stream) == rows).all()
    assert (Shuffled(rows, batch_size, seed)(images - 1)[:, 0] == stream.flatten()[-batch_size:]).all()


STACKED = ["--guide", "unsupervised", "--guide", "supervised", "--steps", "60", "--batch-size", "8", "--device", "cpu"]
STACKED += ["--opt", "train.log_every=5", "--opt", "train.save_seconds=0", "--opt", "backbone.hidden=16"]
STACKED += ["--opt", "guide.supervised.inhibition=reversed,erasure"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_resumed_run_repeats_an_unbroken_one(gvae, blocks, stop):
    metrics = Path("runs/broken/metrics.jsonl")
    with subprocess.Popen([*GVAE, "train", "--data", blocks, *STACKED, "--out", "runs/broken"]) as process:
        while process.poll() is None and not (metrics.exists() and metrics.read_text().count("\n") >= 2):
            time.sleep(0.005)
        process.send_signal(stop)
    assert process.returncode == (-stop if stop == signal.SIGKILL else 128 + stop)
    assert 0 < read_header(Path("runs/broken/resume.safetensors")).step < 60

    assert "keeps its settings" in gvae("train", "--resume", "--lr", "0.5", code=2).stderr
    gvae("train", "--resume", "--device", "cpu")
    gvae("train", "--data", blocks, *STACKED, "--out", "whole")
    assert same_weights("runs/broken", "whole")
    steps = [json.loads(line)["step"] for line in metrics.read_text().splitlines()]
    assert steps == sorted(set(steps))


def test_config_toml_repeats_a_run_and_the_seed_matters(gvae, blocks):
    gvae("train", "--data", blocks, *TINY, "--deform", "shear,x", "--seed", "3", "--out", "a")
    gvae("train", "--config", "a/config.toml", "--out", "b", "--device", "cpu")
    gvae("train", "--config", "a/config.toml", "--out", "c", "--device", "cpu", "--seed", "4")
    assert same_weights("a", "b")
    assert not same_weights("a", "c")


def test_a_non_finite_loss_names_its_term_and_keeps_the_last_good_checkpoint(gvae, blocks, monkeypatch):
    calls = itertools.count(1)
    monkeypatch.setattr(Vae, "losses", lambda self, step: {"kl": step.kl() / (next(calls) != 7)})
    options = ["--opt", "train.log_every=5", "--opt", "train.save_seconds=0"]
    result = gvae("train", "--data", blocks, "--steps", "20", "--batch-size", "8", *options, "--out", "run", code=2)
    assert "'kl' is not finite at step 7" in result.stderr
    model = api.load("run")
    assert model.trained.header.step == 5
    assert model.sample(2).isfinite().all()


def test_a_budget_in_minutes_ends(blocks):
    header = api.train(blocks, minutes=0.005, batch_size=8).trained.header
    assert header.finished
    assert header.seconds >= 0.3
