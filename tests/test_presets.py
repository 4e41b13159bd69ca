"""Presets, and the order in which settings win."""

import json
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gvae_cli import api
from gvae_cli.config import preset
from gvae_cli.config.registry import installed
from gvae_cli.config.settings import flattened
from helpers import TINY, plan_for, same_weights, sprites

SHARES = st.fixed_dictionaries({name: st.floats(0, 1) for name in ("plain", "several", "radius", "spread")})


def plan_of(array, **arguments):
    np.savez("x.npz", x=array, odd=np.arange(len(array)) % 2)
    return plan_for("x.npz", **arguments)


def test_each_kind_of_data_gets_its_preset(portraits):
    noise = np.random.default_rng(0).random((50, 16, 16))
    found = [
        plan_for("shapes"),
        plan_of(sprites(objects=5, jitter=13)),
        plan_of(sprites(side=14, jitter=1)),
        plan_of(noise),
        plan_for(portraits),
        plan_of(noise[:, 0], backbone="mlp-vae"),
    ]
    assert [plan.config.preset for plan in found] == ["sprites", "scatter", "digits", "photo", "photo", "vectors"]


@pytest.mark.parametrize(("name", "expected"), [("mnist", "digits"), ("dsprites", "sprites"), ("cells", "photo")])
def test_real_data(real_data, name, expected):
    folder = real_data(name)
    assert plan_for(folder / "cells_small.zip" if name == "cells" else name).config.preset == expected


def test_a_textured_object_on_a_plain_ground_is_a_photograph():
    objects = sprites(side=28, jitter=1, size=64) / 255
    assert plan_of(objects).config.preset == "digits"
    assert plan_of(objects * np.random.default_rng(0).uniform(0.3, 1, objects.shape)).config.preset == "photo"


@given(SHARES, st.integers(1, 3))
def test_some_preset_suits_any_images(traits, channels):
    name, reason = preset.pick_preset(None, traits | {"channels": channels})
    assert preset.presets()[name].about in reason


@pytest.mark.parametrize("side", [4, 14])
def test_a_pixel_more_of_jitter_switches_one_setting_at_most(side):
    settings = [dict(flattened(plan_of(sprites(side=side, jitter=jitter)).config.plain())) for jitter in range(9)]
    for before, after in pairwise(settings):
        changed = {key for key in before if before[key] != after[key]}
        units = {key for key in changed if ".units." in key}
        assert changed - units <= {"guide.unsupervised.deform"}
        assert all(abs(before[key] - after[key]) < 0.06 for key in units)
    assert ["x" in each["guide.unsupervised.deform"] for each in (settings[0], settings[-1])] == [False, True]


@pytest.mark.parametrize(("objects", "aligned"), [(1, True), (2, False), (5, False)])
def test_only_one_object_is_aligned(objects, aligned):
    assert bool(plan_of(sprites(objects=objects)).config.guide["unsupervised"]["alignment"]) == aligned


@pytest.mark.parametrize("backbone", ["conv-vae", "ali-vae"])
def test_beta_vae_at_one_is_the_vae(backbone):
    np.save("x.npy", sprites())
    shared = {"backbone": backbone, "steps": 3, "batch_size": 4, "device": "cpu"}
    assert api.train("x.npy", out="vae", **shared).trained.config.train.regularisation[0] < 1
    api.train("x.npy", objective="beta-vae", options={"objective.beta": 1}, out="beta", **shared)
    assert same_weights("vae", "beta")


@pytest.mark.parametrize("backbone", installed("backbone"))
def test_with_no_preset_the_kind_of_image_changes_nothing(backbone):
    noise = np.random.default_rng(0).random((200, 32, 32, 3))
    first, second = (plan_of(each, backbone=backbone, preset="none").config for each in (sprites(), noise))
    assert first == second


@pytest.mark.parametrize(
    ("guide", "arguments", "width"),
    [
        ("unsupervised", {}, 32),
        ("unsupervised,supervised", {}, 64),
        ("none", {}, 16),
        ("none", {"latent_dim": 11}, 64),
        ("none", {"objective": "ae"}, 64),
        ("none", {"options": {"free_latents": 50}}, 64),
        ("none", {"options": {"train.optimiser": "adam"}}, 64),
    ],
)
def test_many_digits_get_a_narrower_network_where_it_will_do(guide, arguments, width):
    digits = np.random.default_rng(0).integers(0, 256, (25_000, 8, 8), np.uint8)
    assert plan_of(digits, guide=guide, preset="digits", **arguments).config.plain()["backbone"]["width"] == width


def test_train_says_which_and_why_and_inspect_shows_it(gvae, portraits):
    assert "Preset: photo, for photographs and scans (channels 3, " in gvae("train", "--data", portraits, *TINY).stdout
    assert "Preset: sprites, as asked" in gvae("train", "--data", portraits, "--preset", "Sprites", *TINY).stdout
    assert "preset sprites" in gvae("inspect", "ckpt.safetensors").stdout
    assert "sprites" in json.loads(gvae("list", "--json").stdout)["presets"]
    assert "Did you mean 'photo'" in gvae("train", "--data", portraits, "--preset", "photos", code=2).stderr


def test_later_layers_win_and_each_value_knows_its_origin():
    Path("c.toml").write_text("[train]\nlr = 0.1\nwarmup = 0.1\n")
    plan = plan_of(sprites(), config=Path("c.toml"), lr=0.2, batch_size=7, options={"train.batch_size": 9})
    found = dict(flattened(plan.config.plain()))
    expected = {
        "train.cooldown": (0.5, None),
        "guide.unsupervised.shrink": (1, "guide"),
        "guide.unsupervised.contrast": (0, "preset sprites"),
        "latent_dim": (10, "worked out"),
        "train.warmup": (0.1, "--config"),
        "train.lr": (0.2, "flag"),
        "train.batch_size": (9, "--opt"),
    }
    assert {key: (found[key], plan.origins.get(key)) for key in expected} == expected
    assert plan_of(sprites(), recipe="paper").origins["train.lr"] == "recipe paper"


def test_a_part_with_its_own_recipe_takes_that_recipes_rules():
    config = plan_of(sprites(), options={"guide.unsupervised.recipe": "paper"}).config
    assert (config.guide["unsupervised"]["alignment"], config.guide["unsupervised"]["deform"][0]) == (0, "x")
    assert config.train.optimiser == "muon"


def test_a_new_preset_is_one_file(gvae, portraits, monkeypatch):
    folder = shutil.copytree(preset.FOLDER, Path("presets"))
    rules = '[[rules]]\nlatent_dim = 7\ndata.image_size = 8\n[[rules]]\npart = "ali-vae"\nlatent_dim = 3\n'
    (folder / "heads.toml").write_text(f'about = "heads"\npriority = 99\nwhen.channels.least = 3\n{rules}')
    monkeypatch.setattr(preset, "FOLDER", folder)
    preset.presets.cache_clear()
    try:
        model = api.train(portraits, steps=1, batch_size=4)
        assert "For heads" in gvae("list").stdout
        (folder / "heads.toml").unlink()
        preset.presets.cache_clear()
        assert api.load(model.path).names == model.names
    finally:
        preset.presets.cache_clear()
    assert (model.trained.config.preset, len(model.names), model.sample(1).shape) == ("heads", 7, (1, 3, 8, 8))


@pytest.mark.parametrize("name", preset.presets())
def test_every_rule_names_a_real_part_and_real_settings(name):
    kinds = {part: kind for kind in ("backbone", "objective", "guide") for part in installed(kind)}
    for rule in preset.presets()[name].rules:
        part = {kinds[each]: each for each in rule.part}
        assert plan_of(sprites(20), preset=name, recipe=rule.recipe, **part).config.preset == name
