"""The CUDA path against the CPU's. Skipped without a GPU."""

import json

import pytest
import torch

from gvae_cli import api
from gvae_cli.model.devices import pick_device
from gvae_cli.training import loop
from gvae_cli.training.parallel import World
from gvae_plugins.objectives.vae import Vae
from helpers import framed, trainer_for
from test_cuda_graph import CASES

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
GPU = World(torch.device("cuda", 0))
EXACT = {"train.precision": "fp32"}


@pytest.fixture(autouse=True)
def as_users_get_it():
    pick_device("cuda")


def losses(trainer, steps=12):
    return torch.stack([torch.stack(list(trainer.take_step().values())).cpu() for _ in range(steps)])


def test_noiseless_training_matches_the_cpu(blocks):
    options = EXACT | {"guide.supervised.inhibition": "none"}
    cpu, gpu = (
        trainer_for(blocks, "supervised", options, world, objective="ae", batch_size=16) for world in (None, GPU)
    )
    assert torch.allclose(losses(cpu), losses(gpu), rtol=0.02, atol=0.02)


@pytest.mark.parametrize(("backbone", "guide", "objective"), CASES)
def test_a_replayed_step_matches_an_eager_one(blocks, backbone, guide, objective):
    eager, replayed = (
        trainer_for(
            blocks, guide, EXACT | {"train.replay": replay}, GPU, backbone=backbone, objective=objective, batch_size=16
        )
        for replay in ("off", "graph")
    )
    assert torch.allclose(losses(eager), losses(replayed), rtol=0.05, atol=0.05)
    assert replayed.update.graph is not None


def test_streamed_data_matches_resident_data(blocks, monkeypatch):
    resident = trainer_for(blocks, "none", EXACT, GPU)
    monkeypatch.setattr(loop, "room_for_data", lambda _: 0)
    streamed = trainer_for(blocks, "none", EXACT, GPU)
    assert (resident.batches.is_resident, streamed.batches.is_resident) == (True, False)
    assert torch.allclose(losses(resident), losses(streamed), rtol=0.02)


def test_a_part_that_syncs_runs_eagerly(gvae, blocks, monkeypatch):
    monkeypatch.setattr(Vae, "losses", lambda self, step: {"kl": step.kl() * min(1, step.kl().item())})
    assert gvae("train", "--data", blocks, "--steps", "120").stderr.count("runs eagerly") == 1


def test_a_run_outlives_a_failed_capture(gvae, blocks, monkeypatch):
    """Waiting for the device is no operation on a tensor, so only the capture finds it."""
    monkeypatch.setattr(Vae, "losses", lambda self, step: {"kl": (torch.cuda.synchronize(), step.kl())[1]})
    assert gvae("train", "--data", blocks, "--steps", "120").stderr.count("runs eagerly") == 1


def test_photographs_train_as_one_graph(portraits):
    trainer = trainer_for(portraits, "supervised", {}, GPU)
    assert losses(trainer).isfinite().all()
    assert trainer.update.graph is not None


def test_edits_match_the_cpu(hatter, portraits):
    images = [framed(path) for path in sorted(portraits.glob("bare/*1.png"))]
    on_cpu, on_gpu = (api.load(hatter.path, device).edit(images, {"class": "hat"}) for device in ("cpu", "cuda"))
    assert torch.allclose(on_cpu, on_gpu, atol=0.01)


@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_checkpoints_move_between_devices(blocks, precision):
    path = api.train(blocks, guide="supervised", steps=200, options={"train.precision": precision}, device="cuda").path
    images = sorted(blocks.glob("*/*1.png"))
    on_cpu, on_gpu = (api.load(path, device).encode(images) for device in ("cpu", "cuda"))
    assert torch.allclose(on_cpu, on_gpu, atol=1e-3)
    assert on_cpu[:, :3].argmax(1).tolist() == sorted([0, 1, 2] * 10)


def test_evaluation_matches_the_cpu(gvae, guided):
    def measured(device):
        audit = json.loads(gvae("eval", guided.path, "--device", device, "--json").stdout)["audit"]
        episodes = gvae("fewshot", guided.path, "--data", "glyphs", "--episodes", "50", "--device", device, "--json")
        return audit["dials"]["class"]["flipped"], json.loads(episodes.stdout)["model"][0]["accuracy"]

    assert measured("cuda") == pytest.approx(measured("cpu"), abs=0.04)
