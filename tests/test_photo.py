"""The photo preset: its network, its perceptual loss, its check of symmetries, crops, and the fitted density."""

import os
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

from gvae_backbones.photo_networks import photo_networks
from gvae_cli import api
from gvae_cli.api.request import request
from gvae_cli.config.plan import make_plan
from gvae_cli.data import pretrained
from gvae_cli.data.batches import augmented
from gvae_cli.data.config import Augment
from gvae_cli.model.density import FEWEST, Density
from gvae_plugins.guides.supervised.following import Follower
from helpers import TINY, plan_for, trainer_for


@pytest.fixture
def downloads(monkeypatch, real_resnet):
    monkeypatch.setattr(pretrained, "resnet", real_resnet)


def spots(label, upright=False):
    """Noise with a bright spot, left or right and high or low, and dim or not."""
    random, count = np.random.default_rng(0), 600
    x, found = (
        random.uniform(0, 0.4, (count, 16, 16)),
        dict(zip(("right", "low", "dim", "nothing"), random.integers(2, size=(4, count)), strict=True)),
    )
    for image, right, low, dim in zip(x, found["right"], found["low"] * (not upright), found["dim"], strict=True):
        image[2 + 8 * low :][:4, 2 + 8 * right :][:, :4] += 0.6 - 0.3 * dim
    np.savez("x.npz", x=x, label=found[label])
    return "x.npz"


@pytest.mark.parametrize(
    ("label", "upright", "used"),
    [
        ("dim", False, ["mirror", "flip", "turn"]),
        ("right", False, ["flip"]),
        ("low", False, ["mirror"]),
        ("dim", True, ["mirror"]),
        ("nothing", False, []),
    ],
)
def test_only_symmetries_that_are_shown_harmless_are_used(label, upright, used):
    augment = plan_for(spots(label, upright), "supervised").config.data.augment
    assert [name for name in ("mirror", "flip", "turn") if getattr(augment, name)] == used


def test_train_says_what_is_in_use_and_the_user_has_the_last_word(gvae):
    said = " ".join(gvae("train", "--data", spots("right"), "--guide", "supervised", *TINY).stdout.split())
    assert "Augmentation: nudge 2, flip. Not mirror: it changes label." in said
    chosen = plan_for("x.npz", "supervised", {"data.augment.mirror": True, "data.augment.flip": False}).config
    assert (chosen.data.augment.mirror, chosen.data.augment.flip) == (True, False)
    assert "true, false or auto" in gvae("train", "--opt", "data.augment.flip=maybe", code=2).stderr
    assert not plan_for(spots("dim"), "supervised", {"data.augment.mirror": False}).config.data.augment.turn
    assert not plan_for("x.npz", "supervised", {"data.validation_share": 0}).config.data.augment.flip
    assert (
        "needs square"
        in gvae("train", "--data", "x.npz", "--crop", "8x12", "--opt", "data.augment.turn=true", code=2).stderr
    )


@pytest.mark.parametrize("names", ["mirror", "mirror flip", "turn", "flip turn", "mirror flip turn"])
def test_each_symmetry_is_drawn(names):
    augment, x = Augment(**dict.fromkeys(names.split(), True)), torch.arange(4.0).view(1, 1, 2, 2)
    assert len(augmented(x.expand(400, -1, -1, -1), augment).unique(dim=0)) == augment.symmetries


@pytest.mark.parametrize("shape", [(1, 4, 4), (3, 75, 75), (1, 48, 131), (3, 256, 256)])
def test_the_networks_take_any_size(shape):
    encoder, decoder = photo_networks(shape, 5, width=16, blocks=1)
    assert decoder(encoder(torch.rand(2, *shape))[0]).shape == (2, *shape)


def test_cuda_gets_a_larger_model_and_budget(portraits):
    cpu, gpu = (
        make_plan(request({"data": portraits}, None, None, {}, True), cuda=cuda).config for cuda in (False, True)
    )
    assert gpu.backbone.settings["width"] > cpu.backbone.settings["width"]
    assert gpu.train.steps * gpu.train.batch_size >= cpu.train.steps * cpu.train.batch_size


def test_weights_from_a_file_stay_out_of_the_checkpoint(portraits, downloads, monkeypatch):
    network = timm.create_model("resnet18", zero_init_last=False).eval()
    save_file(network.state_dict(), weights := Path("secret-folder.safetensors").resolve())
    x = torch.rand(2, 3, 32, 32)
    (expected,) = network.forward_intermediates(
        (x - torch.tensor([0.485, 0.456, 0.406])[:, None, None]) / torch.tensor([0.229, 0.224, 0.225])[:, None, None],
        indices=[2],
        intermediates_only=True,
    )
    assert torch.allclose(pretrained.EarlyLayers(str(weights))(x)[1], expected, atol=1e-3)

    path = api.train(portraits, steps=2, batch_size=4, options={"train.perceptual_weights": str(weights)}).path
    assert '"perceptual"' in path.with_name("metrics.jsonl").read_text()
    assert not any(each.shape == (64, 3, 7, 7) for each in load_file(path).values())
    assert str(weights.parent).encode() not in path.read_bytes()
    monkeypatch.setattr(pretrained, "resnet", None)
    assert api.load(path).edit(x, z5=1).shape == x.shape


def test_without_the_weights_it_stops_before_training(gvae, portraits, downloads, monkeypatch):
    Path("junk.safetensors").write_text("junk")
    for name, words in (("junk.safetensors", "does not hold"), ("lost.safetensors", "not a file")):
        assert words in gvae("train", "--data", portraits, "--opt", f"train.perceptual_weights={name}", code=2).stderr

    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(timm, "create_model", offline)
    said = gvae("train", "--data", portraits, code=2).stderr
    assert "train.perceptual_weights=FILE" in said
    assert "train.perceptual=0" in said
    assert not Path("runs").exists()
    gvae("train", "--data", portraits, "--opt", "train.perceptual=0", *TINY)


@pytest.mark.skipif(not os.environ.get("GVAE_TEST_DOWNLOADS"), reason="it downloads weights; set GVAE_TEST_DOWNLOADS=1")
def test_the_weights_come_from_the_hub(downloads):
    """Random weights would differ with the seed."""
    found = []
    for seed in (0, 1):
        torch.manual_seed(seed)
        found.append(pretrained.EarlyLayers(None)(torch.ones(1, 1, 64, 64)))
    first, second = found
    assert [each.shape[1:] for each in first] == [(64, 16, 16), (128, 8, 8)]
    assert first[1].equal(second[1])


def test_a_crop_is_central_and_is_kept(gvae, portraits):
    model = api.train(portraits, crop="8x12", steps=2, batch_size=4)
    assert (model.preprocess.crop, model.preprocess.shape) == ((8, 12), (3, 8, 12))
    x = torch.rand(1, 3, 20, 20)
    assert torch.allclose(api.load(model.path).encode(x), model.encode(x[..., 6:14, 4:16]), atol=1e-5)
    assert "less than the crop of 17x17" in gvae("train", "--data", portraits, "--crop", "17", code=2).stderr
    assert "cropped already" in gvae("train", "--crop", "17", code=2).stderr


def test_latents_follow_only_their_own_attribute():
    first = torch.randn(5000, 1)
    second = 0.9 * first + 0.4 * torch.randn(5000, 1)
    (follower := Follower(2, 2)).fit(
        torch.cat([first, second], 1), torch.cat([2 * first, -second], 1) + 0.1 * torch.randn(5000, 2)
    )
    assert follower(torch.tensor([[1.0, 0]]))[0].tolist() == pytest.approx([2, 0], abs=0.05)


def test_read_back_borrows_levels_that_real_images_have(portraits):
    (binary,) = trainer_for(portraits, "supervised", {}).learner.network.guides[0].taught
    own, labels = torch.tensor([[2.0], [-3.0], [-1.0]]), torch.tensor([1, 0, 1])
    assert binary.borrowed(own, labels).flatten().tolist() == [2, -3, 0.75]


def test_draws_avoid_the_holes():
    z = 0.1 * torch.randn(2000, 2) + 2 * torch.randn(2000, 2).sign()
    (density := Density(16, 2)).fit(z, 16)
    assert (density.draw(500, torch.Generator().manual_seed(0), 1).abs() - 2).abs().max() < 0.7


@pytest.mark.parametrize("copies", [1, 300])
def test_no_component_is_one_image(copies):
    outlier = torch.tensor([[30.0, 30]])
    (density := Density(16, 2)).fit(torch.cat([torch.randn(400, 2), outlier.expand(copies, -1)]), 16)
    assert (density.means - outlier).norm(dim=1).min() > 10
    (few := Density(16, 2)).fit(torch.randn(FEWEST - 1, 2) + 5, 16)
    assert not few.means.any()


def test_samples_are_like_the_training_images(hatter):
    z = hatter.encode(hatter.sample(200))
    assert 0.25 < (z[:, 0] > 0).float().mean() < 0.75
    assert hatter.trained.network.density.means.any()
