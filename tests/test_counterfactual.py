"""Every caller edits, and sees latents, in the same way."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from gvae_cli import api
from gvae_cli.api.datasets import data_for
from gvae_cli.evaluation.fewshot import Encoded
from gvae_cli.render.traversal import each_class, sweep


def test_the_command_the_api_and_traversals_make_the_same_edit(gvae, guided, blocks):
    image = blocks / "tall/tall0.png"
    (expected,) = guided.edit(image, {"class": "wide"})
    gvae("edit", guided.path, image, "--set", "class=wide", "--out", "out")
    assert np.abs(np.array(Image.open("out/tall0.png")) / 255 - expected.numpy()).max() < 0.003
    assert [path.name for path in Path().glob("[!.]*")] == ["out"]
    start = guided.start(image)
    assert torch.allclose(each_class(guided.trained, start, guided.dials["class"]).images[0, 2], expected, atol=1e-4)
    assert torch.allclose(sweep(guided.trained, start, 4, 3, 2.0).images[0, 2], guided.edit(image, z5=2), atol=1e-4)


def test_each_example_can_have_its_own_value(guided, blocks):
    files = [blocks / "tall/tall0.png", blocks / "tall/tall1.png"]
    apart = [guided.edit(file, {"class": name}) for file, name in zip(files, ["wide", "square"], strict=True)]
    assert torch.allclose(guided.edit(files, {"class": ["wide", "square"]}), torch.cat(apart), atol=1e-4)
    with pytest.raises(api.UserError, match="3 values for 2"):
        guided.edit(files, z5=[1, 2, 3])


def test_examples_may_come_from_a_generator(guided, blocks):
    assert guided.encode(blocks.glob("tall/*1.png")).shape == (10, 10)
    assert len(guided.edit(blocks.glob("tall/*1.png"), {"class": "wide"})) == 10
    with pytest.raises(api.UserError, match="No example"):
        guided.encode(blocks.glob("none/*"))


def test_few_shot_sees_the_latents_that_encode_exports(guided):
    trained, data = guided.trained, data_for(guided.trained)
    x = data.examples(data.splits["test"])
    seen, exported = Encoded.of(trained, [x], trained.device).alone, trained.encode(x)
    assert not torch.allclose(exported.mean, trained.network.backbone.encode(x[:, None]).mean, atol=0.01)
    assert torch.allclose(seen.mean, exported.mean, atol=1e-4)
    assert torch.allclose(seen.logvar, exported.logvar, atol=1e-4)
