"""What a step offers to parts."""

import json
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F

from gvae_backbones.mlp_vae import MlpVae
from gvae_cli import api
from gvae_cli.core import Backbone, Frozen, GaussianHead, Posterior
from gvae_plugins.objectives.vae import Vae
from helpers import history, trainer_for

BUILT = []


def features():
    BUILT.append(nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)))
    return BUILT[-1]


class Perceptual(MlpVae):
    def __init__(self, config, data, latent_dim):
        super().__init__(config, data, latent_dim)
        self.features = Frozen(features)

    def auxiliary(self, step):
        made = step.reconstruction
        return {"perceptual": 1e6 + F.mse_loss(self.features(made.image), self.features(made.target)).float()}


class Bare(Backbone):
    """Only what a backbone must define, and its suggestions."""

    data_defaults: ClassVar = {"image_size": 8}

    def __init__(self, config, data, latent_dim):
        super().__init__(config, data, latent_dim)
        self.head, self.out = GaussianHead(data.values, latent_dim), nn.Linear(latent_dim, data.values)

    @classmethod
    def run_defaults(cls, recipe, data):
        return {"latent_dim": 5, "train": {"lr": 0.02}}

    def encode(self, x):
        return Posterior(*self.head(x.flatten(1)))

    def decode(self, z):
        return self.out(z).float().sigmoid().view(-1, *self.data.shape)

    def losses(self, step):
        return {"error": (self.decode(step.z) - step.batch.x[:, 0]).square().sum() / len(step.z)}


def test_an_auxiliary_term_is_no_part_of_the_elbo_and_its_network_is_never_stored(portraits):
    BUILT.clear()
    api.train(portraits, backbone=Perceptual, guide="none", steps=2, batch_size=4, out="run")
    assert history("run")[0]["perceptual"] >= 1e6 > json.loads(Path("run/heldout.json").read_text())["neg_elbo"]
    assert not any("features" in name for file in Path("run").glob("*.safetensors") for name in load_file(file))
    api.load("run", backbone=Perceptual).sample(1)
    (network,) = BUILT
    assert (network.training, network[0].weight.grad, network[1].num_batches_tracked) == (False, None, 0)


def test_a_step_is_decoded_once(portraits):
    trainer, calls = trainer_for(portraits, "none", {}, backbone=Perceptual, batch_size=4), []
    trainer.learner.network.backbone.decoder.register_forward_hook(lambda *_: calls.append(1))
    trainer.take_step()
    assert len(calls) == 1


def test_a_backbone_with_the_fewest_methods(portraits):
    model = api.train(portraits, backbone=Bare, steps=2, batch_size=4)
    assert (model.sample(1).shape, len(model.names), model.trained.config.train.lr) == ((1, 3, 8, 8), 5, 0.02)


@pytest.mark.parametrize("backbone", ["conv-vae", "neural-statistician", Bare])
def test_any_part_can_encode_decode_and_see_the_reconstruction(portraits, monkeypatch, backbone):
    def losses(self, step):
        made, drawn = step.reconstruction, step.decode(step.z.roll(1, 0))
        assert made.image.shape == made.target.shape
        assert torch.equal(made.target[0], step.batch.x[0, 0])
        return {"seen": made.image.mean(), "read_back": step.encode(drawn).mean.square().mean()}

    monkeypatch.setattr(Vae, "losses", losses)
    trainer = trainer_for(portraits, "none", {}, backbone=backbone, batch_size=8)
    terms, _ = trainer.learner.network(trainer.batches.training(*trainer.feed(0)), torch.ones(()))
    for name in ("seen", "read_back"):
        gradients = torch.autograd.grad(terms[name], trainer.learner.parameters, retain_graph=True, allow_unused=True)
        assert sum(each is not None and bool(each.any()) for each in gradients) >= 4


def test_a_frozen_encoder_teaches_the_decoder_alone(portraits):
    trainer = trainer_for(portraits, "none", {"backbone.width": 0.125}, backbone="ali-vae", batch_size=8)
    network = trainer.learner.network
    step, _ = network.steps(trainer.batches.training(*trainer.feed(0)), torch.ones(()))
    assert step.reconstruction.logits.requires_grad  # Decoded already, so that batch norm doesn't join the two.
    before = [each.clone() for each in network.backbone.encoder.buffers()]
    step.encode(step.decode(step.z.detach()), frozen=True).mean.square().sum().backward()
    assert all(p.requires_grad and p.grad is None for p in network.backbone.encoder.parameters())
    assert all(p.grad is not None for p in network.backbone.decoder.parameters())
    assert all(map(torch.equal, before, network.backbone.encoder.buffers()))
    assert all(each.training for each in network.backbone.modules())


def test_an_altered_step_is_decoded_afresh(portraits):
    trainer = trainer_for(portraits, "none", {}, batch_size=8)
    network = trainer.learner.network
    _, step = network.steps(trainer.batches.training(*trainer.feed(0)), torch.ones(()))
    own, other = (network.backbone.losses(each)["reconstruction"] for each in (step, replace(step, z=step.z + 9)))
    assert not torch.isclose(own, other)
