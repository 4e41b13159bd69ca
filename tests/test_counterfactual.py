"""Every caller edits, and sees latents, in the same way; and preprocessing can be undone."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gvae_cli import api
from gvae_cli.api.datasets import data_for
from gvae_cli.data.config import Preprocess
from gvae_cli.data.dataset import unit_range
from gvae_cli.data.pixels import prepare, unprepare
from gvae_cli.evaluation.fewshot import Encoded
from gvae_cli.render.traversal import each_class, sweep

SIDES = st.integers(4, 20)


def test_the_command_the_api_and_traversals_make_the_same_edit(gvae, guided, blocks):
    image = blocks / "tall/tall0.png"
    (expected,) = guided.edit(image, {"class": "wide"})
    gvae("edit", guided.path, image, "--set", "class=wide", "--out", "out")
    assert np.abs(np.array(Image.open("out/tall0.png")) / 255 - expected.numpy()).max() < 0.003
    assert [path.name for path in Path().iterdir()] == ["out"]
    start = guided.start(image)
    assert torch.allclose(each_class(guided.trained, start, guided.dials["class"]).images[0, 2], expected, atol=1e-4)
    assert torch.allclose(sweep(guided.trained, start, 4, 3, 2.0).images[0, 2], guided.edit(image, z5=2), atol=1e-4)


def test_each_example_can_have_its_own_value(guided, blocks):
    files = [blocks / "tall/tall0.png", blocks / "tall/tall1.png"]
    apart = [guided.edit(file, {"class": name}) for file, name in zip(files, ["wide", "square"], strict=True)]
    assert torch.allclose(guided.edit(files, {"class": ["wide", "square"]}), torch.cat(apart), atol=1e-4)
    with pytest.raises(api.UserError, match="3 values for 2"):
        guided.edit(files, z5=[1, 2, 3])


def test_few_shot_sees_the_latents_that_encode_exports(guided):
    trained, data = guided.trained, data_for(guided.trained)
    x = data.examples(data.splits["test"])
    seen, exported = Encoded.of(trained, [x], trained.device).alone, trained.encode(x)
    assert not torch.allclose(exported.mean, trained.network.backbone.encode(x[:, None]).mean, atol=0.01)
    assert torch.allclose(seen.mean, exported.mean, atol=1e-4)
    assert torch.allclose(seen.logvar, exported.logvar, atol=1e-4)


@given(SIDES, SIDES, st.sampled_from(["grey", "colour", "deep"]), st.booleans(), st.booleans())
def test_restoring_undoes_preparing(height, width, kind, crop, invert):
    pixels = np.random.default_rng(0).integers(0, 256, (3 if kind == "colour" else 1, height, width), np.uint8)
    original = pixels * np.float32(16) - 80 if kind == "deep" else pixels
    size = (min(height, width),) * 2 if crop else (height, width)
    preprocess = Preprocess(shape=(len(original), *size), crop=crop, invert=invert, low=(-80,), high=(4000,))
    restored = unprepare(unit_range(prepare(original, preprocess)), original, preprocess)
    assert restored.dtype == original.dtype
    np.testing.assert_allclose(restored, original, atol=1e-2)


def test_a_restored_image_has_its_own_size_and_keeps_what_was_cropped_off():
    original = np.full((3, 40, 20), 7, np.uint8)
    restored = unprepare(torch.ones(1, 8, 8), original, Preprocess(shape=(1, 8, 8), crop=True))
    assert restored.shape == original.shape
    assert restored[:, :, 0].tolist() == [[7] * 10 + [255] * 20 + [7] * 10] * 3
