"""Edits of users' own images: what changes, what stays, and how hard each is pushed."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from gvae_cli import api
from gvae_cli.core import Dial, pose_matrix, warp
from gvae_cli.model.editing import blending
from gvae_cli.model.editing.filters import centres
from gvae_cli.model.editing.paint import Paint
from gvae_cli.model.editing.redrawing import redrawn
from gvae_cli.model.editing.retouching import BEND, TINT, Retouch, integrated
from gvae_cli.model.editing.strength import Aim, strengths
from helpers import framed, wears_hat

CROP = (..., slice(8, 56), slice(16, 64))


def batch(portraits, name):
    return torch.tensor(np.stack([framed(path) for path in portraits.glob(f"{name}/*1.png")])).permute(0, 3, 1, 2) / 255


def disc(radius, colour=0.2, size=64):
    inside = ((radius - centres((size, size)).norm(dim=1, keepdim=True)) * size / 2 + 0.5).clamp(0, 1)
    return (0.9 + inside * (colour - 0.9)).expand(-1, 3, -1, -1)


def grain(size):
    return 0.05 * torch.randn(1, 1, size, size, generator=torch.Generator().manual_seed(0)).clamp(-2, 2)


@pytest.mark.parametrize("retouched", [False, True])
def test_an_edit_works_and_leaves_all_outside_the_crop(hatter, portraits, monkeypatch, retouched):
    monkeypatch.setattr(blending, "retouches", lambda *_: retouched)
    edited = hatter.edit(x := batch(portraits, "bare"), {"class": "hat"})
    assert wears_hat(F.avg_pool2d(edited[CROP], 3)).mean() >= 0.9
    chins = [each[..., 44:54, 30:50].diff().flatten() for each in (x, edited)]
    assert torch.corrcoef(torch.stack(chins))[0, 1] > 0.7
    edited[CROP] = x[CROP]
    assert edited.equal(x)


@pytest.mark.parametrize(("before", "after", "expected"), [(0.1, 0.2, False), (0.5, 0.65, True)])
def test_a_change_of_a_whole_object_is_retouched(hatter, monkeypatch, before, after, expected):
    trained = api.load(hatter.path).trained
    monkeypatch.setattr(trained, "decode", lambda _: disc(before))
    monkeypatch.setattr(trained, "decode_edit", lambda *_: disc(after))
    assert blending.retouches(trained, trained.dials[0]) == expected


def test_an_image_that_has_the_value_is_unchanged(hatter, guided, portraits, blocks):
    assert hatter.edit(x := batch(portraits, "hat"), {"class": "hat"}).equal(x)
    assert guided.edit(blocks / "tall/tall0.png", {"class": "tall"}).equal(guided.start(blocks / "tall/tall0.png").x)


def test_sizes_are_kept_and_a_rendering_has_the_models(hatter, portraits):
    (x, *_), values = batch(portraits, "bare"), {"class": "hat"}
    assert [each.shape for each in hatter.edit([x, x[:, 4:60]], values)] == [(3, 64, 80), (3, 56, 80)]
    rendering = hatter.edit([x, x[:, 4:60]], values, rendered=True)
    assert rendering.shape == (2, 3, 16, 16)
    assert hatter.encode(rendering).shape == (2, 12)
    with pytest.raises(api.UserError, match=r"40x80 pixels .* less than the crop of 48x48"):
        hatter.edit(x[:, :40], values)


def test_a_traversal_makes_the_same_edit_beside_the_original(hatter, portraits):
    x = batch(portraits, "bare")[0]
    picture = torch.tensor(np.array(hatter.traverse("class", x, steps=2, span=1))).permute(2, 0, 1) / 255
    for column, expected in ((0, x), (2, hatter.edit(x, z1=1)[0])):
        tile = picture[:, 50:146:2, 10 + 98 * column :][:, :, :96:2]
        assert (tile - expected[CROP])[:, 3:-3, 3:-3].abs().max() < 0.01


@pytest.mark.parametrize("size", [(16, 16), (48, 48)])
def test_a_pose_dial_warps_the_original(blocks, size):
    model, x = api.train(blocks, deform="rotation", steps=2, batch_size=4), torch.rand(1, 1, *size)
    own = model.dials["rotation"].read(model.encode(x)[:, :1]).item()
    assert torch.allclose(model.edit(x, rotation=own + 90), x.rot90(1, (2, 3)), atol=1e-3)
    assert model.edit(x, rotation=own).equal(x)


def test_a_shift_is_in_pixels_of_the_models_view():
    np.save("x.npy", np.random.default_rng(0).random((40, 24, 40)))
    model = api.train("x.npy", deform="x", crop=16, image_size=8, steps=2, batch_size=4, preset="none")
    x = torch.rand(1, 1, 24, 40)
    edited = model.edit(x, x=model.dials["x"].read(model.encode(x)[:, :1]).item() + 1)
    assert torch.allclose(edited[..., 4:20, 12:28], x[..., 4:20, 10:26], atol=1e-3)


def test_redrawing_leaves_no_ghost_and_nothing_else_changes():
    old, new = disc(0.1), warp(disc(0.1), pose_matrix({"x": torch.tensor([0.3])}))
    x = disc(0.1, size=192) + grain(192)
    edited = redrawn(F.avg_pool2d(x, 3), old, new).on(x)
    assert (edited[..., 84:108, 84:108] - 0.9).abs().max() < 0.04
    assert edited[..., 96, 125].mean() < 0.3
    assert edited[..., :40, :].equal(x[..., :40, :])


@pytest.mark.parametrize(("new", "area", "middle"), [(disc(0.48), 1.44, 0.2), (disc(0.4, 0.5), 1, 0.5)])
def test_retouching_bends_and_tints_and_keeps_the_grain(new, area, middle):
    x = disc(0.4, size=192) + grain(192)
    found = Retouch.between(F.avg_pool2d(x, 3), disc(0.4), new)
    edited = Paint(found.tint / TINT, torch.zeros(1, 1, 64, 64), integrated(found.velocity / BEND)).on(x)
    assert (edited < (0.9 + middle) / 2).sum() / (x < 0.55).sum() == pytest.approx(area, abs=0.2)
    assert edited[..., 80:112, 80:112].mean() == pytest.approx(middle, abs=0.06)
    assert edited[..., 80:112, 80:112].std() > 0.035
    assert (edited - x)[..., :2, :].abs().max() < 0.01


@given(st.floats(0.1, 5), st.floats(-3, 3).filter(lambda aim: abs(aim) > 0.1))
def test_the_loop_finds_each_strength_or_stops_at_the_cap(gain, wanted):
    aim = Aim(Dial(name="a", kind="linear", slots=(0,)), torch.zeros(1, 1), torch.full((1, 1), wanted))
    assert strengths([aim], lambda strength: gain * wanted * strength, 2.5).item() == pytest.approx(
        min(1 / gain, 2.5), 1e-3
    )
