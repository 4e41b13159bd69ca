"""The default supervised guide: each dial does one thing, however the labels go together."""

import numpy as np
import pytest
import torch
from torch import nn

from gvae_cli import api
from gvae_cli.core import GaussianHead, SimpleBackbone
from gvae_cli.core.film import Film
from gvae_cli.data.batches import augmented
from gvae_cli.data.config import Augment
from gvae_cli.explorer.description import description
from gvae_cli.model.sharpness import histogram_distance
from helpers import bars, history, measure_bars, plan_for, trainer_for


@pytest.fixture(scope="module")
def correlated(tmp_path_factory, user_folders):
    """Bars whose width and brightness correlate at 0.9, with a fifth of each label missing; and other bars."""
    folder, random = tmp_path_factory.mktemp("correlated"), np.random.default_rng(1)
    made = bars(1500)
    assert np.corrcoef(made["width"], made["brightness"])[0, 1] == pytest.approx(0.9, abs=0.02)
    for name in ("width", "brightness", "tall"):
        made[name][random.random(1500) < 0.2] = np.nan
    np.savez(folder / "bars.npz", **made)
    options = {"backbone.hidden": 64, "backbone.width": 32}
    model = api.train(
        folder / "bars.npz", guide="supervised", steps=600, batch_size=64, options=options, out=folder / "run"
    )
    return model, bars(200, seed=2)


@pytest.mark.parametrize(("name", "other"), [("width", "brightness"), ("brightness", "width")])
def test_setting_one_of_two_correlated_dials_holds_the_other(correlated, name, other):
    model, new = correlated
    wanted = np.roll(new[name], 1)
    after = measure_bars(model.edit(new["x"], {name: wanted}))
    assert np.abs(after[name] - wanted).mean() < 0.2 * np.abs(new[name] - wanted).mean()
    # Following the correlation would move it by about one standard deviation.
    assert np.abs(after[other] - new[other]).mean() < 0.25 * new[other].std()
    assert np.mean(after["tall"] == new["tall"]) > 0.95


def test_a_binary_dial_works_beside_them(correlated):
    model, new = correlated
    after = measure_bars(model.edit(new["x"], {"tall": new["tall"] == 0}))
    assert np.mean(after["tall"] != new["tall"]) > 0.95
    assert np.abs(after["width"] - new["width"]).mean() < 0.25 * new["width"].std()


def test_the_dials_read_their_attributes(correlated):
    last = history(correlated[0].path.parent)[-1]
    assert min(last["val_r2/width"], last["val_r2/brightness"], last["val_accuracy/tall"]) > 0.9


def test_an_edit_holds_the_models_own_latents_and_not_the_exported_ones(correlated):
    model, new = correlated
    network, start = model.trained.network, model.start(new["x"])
    before, after = start.z, model.trained.set(start.z, {"width": 3})
    own = network.imported(before)[:, 3:]
    assert torch.allclose(network.edited(before, after)[:, 3:], own)
    assert not torch.allclose(network.imported(after)[:, 3:], own, atol=0.01)


def test_the_sliders_have_the_traversals_range(correlated):
    trained = correlated[0].trained
    assert description(trained)["spans"][:4] == [*(dial.span for dial in trained.dials), (-2.5, 2.5)]


def test_a_traversal_covers_the_datas_own_range(correlated, gvae):
    model, _ = correlated
    (width,) = (each for each in model.trained.header.data.attributes if each.name == "width")
    dial = model.dials["width"]
    assert width.span == pytest.approx((2, 10), abs=0.3)
    assert [dial.offset + dial.unit * end for end in model.trained.span(0)] == pytest.approx(width.span)
    assert " to ".join(map(dial.describe, dial.span)) in gvae("inspect", model.path).stdout
    low, high = model.dials["tall"].span
    assert low <= model.dials["tall"].off < model.dials["tall"].on <= high


@pytest.mark.parametrize(("recipe", "sees"), [("fast", False), ("paper", True)])
def test_only_the_papers_adversary_attacks_another_attributes_latent(recipe, sees):
    np.savez("bars.npz", **bars(50))
    options = {"guide.supervised.recipe": recipe, "guide.supervised.inhibition": "confusion"}
    inhibitor = trainer_for("bars.npz", "supervised", options, latent_dim=6).learner.network.guides[0].inhibitors[0]
    z = torch.randn(8, 6, requires_grad=True)
    (gradient,) = torch.autograd.grad(inhibitor.predict(z)[0].sum(), z)
    assert gradient.any(0).tolist() == [False, sees, sees, True, True, True]


def test_the_papers_guide_gets_nothing_from_a_preset():
    np.savez("bars.npz", **bars(50))
    ours, theirs = (
        plan_for("bars.npz", "supervised", {"guide.supervised.recipe": recipe}, preset="digits").config
        for recipe in ("fast", "paper")
    )
    assert ours.guide["supervised"]["teach"]
    assert ours.train.l1 > 0
    assert (theirs.guide["supervised"]["teach"], theirs.train.l1) == (False, 0)


def test_read_back_teaches_the_decoder_alone_in_the_reconstructions_batch():
    np.savez("bars.npz", **bars(50))
    trainer = trainer_for("bars.npz", "supervised", {}, batch_size=8)
    backbone, sizes = trainer.learner.network.backbone, []
    backbone.decoder.register_forward_hook(lambda _, inputs, __: sizes.append(len(inputs[0])))
    terms, _ = trainer.learner.network(trainer.batches.training(*trainer.feed(0)), torch.ones(()))
    terms["read_back"].backward()
    assert sizes == [10]
    assert backbone.decoder.modulation.grad.any()
    assert not any(each.grad is not None and each.grad.any() for each in backbone.encoder.parameters())


def test_film_starts_as_the_same_network_and_heeds_only_its_slots():
    layers = nn.Sequential(nn.Linear(4, 8), nn.Unflatten(1, (2, 2, 2)), nn.Sequential(nn.Conv2d(2, 3, 1)))
    film, z = Film(layers, slice(1, 3)), torch.randn(5, 4)
    assert torch.equal(film(z), layers(z))
    assert film.state_dict().keys() == {"modulation", *layers.state_dict()}
    nn.init.normal_(film.modulation)
    assert not torch.allclose(film(z), layers(z))
    z[:, 1:3] = 0
    assert torch.equal(film(z), layers(z))


class Dcgan(SimpleBackbone):
    """Its decoder does not take the latents as they are."""

    def __init__(self, config, data, latent_dim):
        super().__init__(config, data, latent_dim)
        self.encoder = nn.Sequential(nn.Flatten(), GaussianHead(data.values, latent_dim))
        self.decoder = nn.Sequential(nn.ConvTranspose2d(latent_dim, 4, 16), nn.BatchNorm2d(4), nn.Conv2d(4, 1, 1))

    def decode(self, z):
        return self.decoder(z[:, :, None, None]).float().sigmoid()

    def losses(self, step):
        return {"reconstruction": (self.decode(step.z) - step.batch.x[:, 0]).square().sum()}


def test_a_backbone_that_decodes_in_its_own_way_is_left_alone():
    np.savez("bars.npz", **bars(50))
    model = api.train("bars.npz", backbone=Dcgan, guide="supervised", steps=3, batch_size=8, out="run")
    assert "read_back" in history("run")[0]
    assert model.trained.network.backbone.decoder[1].num_batches_tracked == 3


def test_the_histogram_term_costs_blur_and_not_position():
    sharp = torch.zeros(1, 1, 8, 8)
    sharp[..., 2:4] = 1
    assert histogram_distance(sharp.roll(3, -1), sharp) == 0
    assert histogram_distance((sharp + sharp.roll(1, -1)) / 2, sharp) == 1 / 8


def test_a_nudge_moves_whole_pixels():
    x = torch.zeros(200, 1, 5, 7)
    x[:, :, 2, 3] = 1
    moved = augmented(x, Augment(nudge=1))
    assert moved.sum((1, 2, 3)).eq(1).all()
    assert {tuple(each) for each in moved.nonzero()[:, 2:].tolist()} == {(i, j) for i in (1, 2, 3) for j in (2, 3, 4)}
