"""The label-free aligner, on sprites whose poses are known."""

import math

import pytest
import torch

from gvae_cli import api
from gvae_cli.core import pose_matrix, warp
from gvae_cli.data.config import DataConfig
from gvae_cli.data.load import load_data
from gvae_cli.evaluation.disentanglement import squared_correlations
from gvae_plugins.guides.unsupervised.alignment import Aligner
from helpers import trainer_for
from test_cuda_graph import traced_obstacle


def hooks(count, shape=(48, 48)):
    """An L, which has no symmetry, under random poses."""
    torch.manual_seed(0)
    most = {"x": 0.3, "y": 0.3, "scale": 0.25, "rotation": math.pi}
    pose = {name: limit * (2 * torch.rand(count) - 1) for name, limit in most.items()}
    image = torch.zeros(shape)
    image[:12, :4] = image[8:12, :9] = 1
    image = image.roll((shape[0] // 2 - 7, shape[1] // 2 - 3), (0, 1))
    return warp(image.expand(count, 1, *shape), pose_matrix(pose)), pose


@pytest.mark.parametrize(("shape", "ground", "ink"), [((48, 48), 0, 1), ((48, 48), 1, 0.2), ((44, 56), 0, 1)])
def test_it_finds_each_pose_up_to_one_offset(shape, ground, ink):
    x, pose = hooks(150, shape)
    x = ground + (ink - ground) * x
    (aligner := Aligner()).fit(x, most=0)
    found = aligner(x).pose
    for name in ("x", "y", "scale"):
        assert (found[name] - pose[name]).std() < 0.03
    agreement = torch.polar(torch.ones(len(x)), found["rotation"] - pose["rotation"]).mean().abs()
    assert agreement > 0.98


def test_its_content_tells_shapes_apart():
    data = load_data(DataConfig(source="shapes"))
    rows = data.pick("train", 500)
    (aligner := Aligner()).fit(x := data.examples(rows), most=2)
    kinds = torch.nn.functional.one_hot(torch.tensor(data.factors["shape"][rows]).long()).numpy()
    assert squared_correlations(aligner(x).content.numpy(), kinds).sum(0).min() > 0.7


def test_a_blank_image_gives_finite_values():
    x, _ = hooks(50)
    x[0] = 0
    (aligner := Aligner()).fit(x, most=2)
    found = aligner(x)
    assert all(each.isfinite().all() for each in (*found.pose.values(), found.content))


@pytest.mark.parametrize("guide", ["unsupervised", ["supervised", "unsupervised"]])
def test_an_aligned_step_can_be_replayed(guide):
    trainer = trainer_for("shapes", guide, {}, image_size=32, batch_size=8)
    assert "alignment" in trainer.take_step()
    assert traced_obstacle(trainer) is None


def test_the_guide_aligns_in_a_users_own_loop():
    x, pose = hooks(100)
    guide = api.Guidance("unsupervised", x, 4, deform="x,y")
    z = torch.zeros(len(x), 4)
    z[:, :2] = torch.stack([pose["x"], pose["y"]], dim=1) / guide.guide.units
    losses = []
    for each in (z, -z):
        guide(guide.views(x), each, each, each)
        losses.append(guide.terms["alignment"])
    assert losses[0] < losses[1] / 10


def test_the_validation_loss_has_the_aligned_pose_and_the_elbo_does_not():
    trainer = trainer_for("shapes", "unsupervised", {}, image_size=32, batch_size=8)
    network, seen = trainer.learner.network.eval(), []
    network.backbone.decoder.register_forward_pre_hook(lambda _, given: seen.append(given[0][:, 0]))
    batch = network.guides[0].views(trainer.batches.training(*trainer.feed(0)))
    network(batch, torch.ones(()))
    network.elbo_terms(batch)
    aligned = batch.alignment.pose["x"] / network.guides[0].config.units.x
    assert [torch.allclose(each, aligned) for each in seen] == [True, False]
