"""Users' backbones and loops, the Python interface, and ONNX."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from gvae_cli import api
from gvae_cli.config import backbones, registry
from helpers import TINY, code_blocks


@pytest.fixture
def fresh_registry():
    registry.installed.cache_clear()
    yield
    registry.installed.cache_clear()


def test_the_documented_plug_in_installs_and_trains(gvae, blocks, tmp_path, monkeypatch, fresh_registry):
    (package := tmp_path / "package").mkdir()
    broken = 'broken = "no_such_module:Thing"\n'
    (package / "pyproject.toml").write_text(code_blocks("plugins.md", "toml")[0] + broken)
    (package / "patch_vae.py").write_text(code_blocks("plugins.md", "python")[0])
    install = ["install", "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", "site", package]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    monkeypatch.syspath_prepend(tmp_path / "site")

    for guide in ("unsupervised", "supervised"):
        gvae("train", "--data", blocks, "--backbone", "patch-vae", "--guide", guide, *TINY, "--out", guide)
        assert api.load(guide).sample(1).shape == (1, 1, 16, 16)
    listed = json.loads(gvae("list", "--json").stdout)["backbones"]
    assert listed["broken"].startswith("BROKEN")
    assert "patches" in listed["patch-vae"]
    assert "no_such_module" in gvae("train", "--backbone", "broken", code=2).stderr
    del registry.installed("backbone")["patch-vae"]
    assert "needs the backbone 'patch-vae'. Install" in gvae("sample", "supervised", code=2).stderr


def test_a_checkpoint_never_imports_the_file_that_it_names(gvae, blocks, tmp_path, monkeypatch):
    Path("mine.py").write_text(code_blocks("plugins.md", "python")[0] + "\nopen('imported', 'w').close()\n")
    said = gvae("train", "--data", blocks, "--backbone", "mine.py:PatchVae", *TINY, "--out", "run").stdout
    assert os.fsencode(tmp_path) not in Path("run/ckpt.safetensors").read_bytes()
    Path("imported").unlink()
    monkeypatch.setattr(backbones, "OWN", {})
    for command in (["traverse", "run"], ["train", "--resume", "--out", "run"]):
        assert "--backbone PATH/mine.py:PatchVae" in gvae(*command, code=2).stderr
    assert not Path("imported").exists()
    gvae(*shlex.split(said.partition("Next: gvae ")[2]))
    gvae("train", "--resume", "--out", "run", "--backbone", "mine.py:PatchVae")
    assert "Did you mean 'PatchVae'" in gvae("train", "--backbone", "mine.py:PatchVAE2", code=2).stderr


def test_pretrained_weights_are_fetched_for_training_only(blocks, monkeypatch):
    import timm

    create, fetched = timm.create_model, []

    def local(name, pretrained=False, **settings):
        network = create(name, **settings)
        if pretrained:
            fetched.append(torch.nn.init.constant_(next(network.parameters()), 0.25))
        return network

    monkeypatch.setattr(timm, "create_model", local)
    model = api.train(blocks, backbone="timm:test_resnet", options={"backbone.pretrained": True}, steps=1, batch_size=4)
    assert next(api.load(model.path).trained.network.backbone.encoder.parameters()).mean().item() == pytest.approx(
        0.25, abs=0.01
    )
    assert len(fetched) == 1
    with pytest.raises(api.UserError, match="Unknown timm model"):
        api.train(blocks, backbone="timm:hf-hub:someone/model")


def test_every_kind_of_input_gives_the_same_latents(guided, blocks):
    image = Image.open(path := blocks / "wide/wide3.png")
    array = np.array(image)
    expected = guided.encode(path)
    for given in (
        str(path),
        image,
        image.convert("RGB"),
        [image],
        array,
        array / 255,
        np.array(image.convert("RGB")),
        torch.tensor(array / 255)[None, None],
    ):
        assert torch.allclose(guided.encode(given), expected, atol=1e-4)
    with pytest.raises(api.UserError, match="takes 0 to 255"):
        guided.encode(array - 200.0)
    with pytest.raises(api.UserError, match="10 latents"):
        guided.decode(np.zeros(3))


def test_the_documented_loop_gives_a_working_dial():
    torch.manual_seed(0)
    bright = torch.randint(2, (512,))
    images = (0.2 * torch.rand(512, 1, 8, 8) + 0.5 * bright.view(-1, 1, 1, 1)).float()
    scope = {"images": images, "bright": bright}
    exec(next(code for code in code_blocks("python.md", "python") if "Guidance" in code), scope)
    mean = scope["encoder"](images).chunk(2, dim=1)[0]
    assert ((mean[:, 0] > 0) == bright).float().mean() > 0.95


def test_the_unsupervised_guide_as_a_module():
    x, latents = torch.rand(8, 1, 8, 8), torch.randn(8, 5, requires_grad=True)
    guide = api.Guidance("unsupervised", x, 5, deform="rotation")
    guide(guide.views(x), latents, latents, latents).backward()
    assert guide.terms.keys() == {"pca", "orthogonality", "equivariance"}
    assert latents.grad[:, 0].abs().sum() > 0


def test_onnx_agrees_with_the_model(gvae, guided, blocks):
    onnxruntime = pytest.importorskip("onnxruntime")
    gvae("export", guided.path)
    x = np.array(Image.open(blocks / "tall/tall1.png"), np.float32)[None, None] / 255
    mean, _ = onnxruntime.InferenceSession("onnx/encoder.onnx").run(None, {"x": x})
    (rebuilt,) = onnxruntime.InferenceSession("onnx/decoder.onnx").run(None, {"z": mean})
    assert np.allclose(mean, guided.encode(x), atol=1e-3)
    assert np.allclose(rebuilt, guided.decode(mean), atol=1e-3)
    assert not re.search(rb"/\w+/\w+\.py", Path("onnx/encoder.onnx").read_bytes())
