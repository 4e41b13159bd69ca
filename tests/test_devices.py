"""What can be checked of other devices without one."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.nn import functional as F

from gvae_cli.commands.app import app
from gvae_cli.model import devices
from gvae_cli.training import vae_learner
from gvae_plugins.objectives.vae import Vae
from helpers import patients, save, sprites, trainer_for

BRIEF = "--steps 2 --batch-size 8"
HAT = "portraits/hat/hat0.png"
COMMANDS = {
    "photographs": [
        f"train --data portraits --guide supervised {BRIEF} --latent-dim 8 --opt backbone.width=16 --out run",
        "train --resume --out run",
        f"train --from run {BRIEF} --out longer",
        f"traverse run --image {HAT}",
        "traverse run --dim 1",
        "sample run --set class=hat",
        f"sample run --image {HAT} --out like.npy",
        "edit run portraits/bare --set class=hat",
        "predict run",
        f"interpolate run {HAT} portraits/bare/bare0.png",
        "encode run",
        "eval run --report report.html",
        "compare run longer",
        "fid run -n 4 --features timm:test_convnext --weights net.safetensors",
        "explore run --port 0",
    ],
    "other parts": [
        f"train --data sprites.npy --preset sprites {BRIEF} --out sprites",
        "edit sprites sprites.npy --set rotation=20",
        f"train --data blocks --backbone ali-vae --objective factor-vae --latent-dim 16 {BRIEF}",
        f"train --data blocks --backbone mlp-vae --objective joint-vae {BRIEF}",
        f"train --data blocks --backbone timm:test_resnet --objective beta-tcvae {BRIEF}",
        f"train --data blocks --recipe paper --image-size 28 --objective capacity {BRIEF}",
        f"train --data table.csv --attrs sick,age {BRIEF} --out rows",
        "edit rows table.csv --set sick=yes --keep crp",
        "eval rows",
    ],
    "sets and baselines": [
        f"train --data blocks --backbone neural-statistician --guide supervised {BRIEF} --out sets",
        "sample sets --image blocks/tall/tall0.png",
        "fewshot sets --data portraits --episodes 2",
        "fewshot sets --support portraits --query portraits/hat",
        "fewshot --data few --encoder timm:resnet18.a1_in1k --episodes 2",
        "reproduce baselines.toml --steps 2 --opt train.batch_size=4",
    ],
}
BASELINES = """
title = "Baselines"
columns = [{ name = "FID", figure = "fid_tall_wide" }]
run.data = { source = "blocks", image_size = 32 }
run.latent_dim = 8
rows = [{ name = "AC-GAN", run.baseline.name = "ac-gan" }, { name = "VAE" }]

[measure]
name = "fid"
pairs = ["tall,wide"]
count = 4
features = "timm:test_convnext"
weights = "net.safetensors"
"""


def on_pretend_device(*commands):
    program = [sys.executable, Path(__file__).with_name("pretend_device.py"), *commands]
    return list(map(json.loads, subprocess.run(program, check=True, stdout=subprocess.PIPE).stdout.splitlines()))


@pytest.fixture
def inputs(blocks, portraits):
    Path("blocks").symlink_to(blocks)
    Path("portraits").symlink_to(portraits)
    for path in portraits.glob("*/*1[0-2].png"):
        save(Image.open(path), "few" / path.relative_to(portraits))
    np.save("sprites.npy", sprites())
    patients(100).to_csv("table.csv", index=False)
    save_file(timm.create_model("test_convnext").state_dict(), "net.safetensors")
    Path("baselines.toml").write_text(BASELINES)


@pytest.mark.parametrize("group", COMMANDS)
def test_commands_leave_no_tensor_on_the_cpu(inputs, group):
    pytest.importorskip("fastapi")
    for command, (code, operations, said) in zip(COMMANDS[group], on_pretend_device(*COMMANDS[group]), strict=True):
        assert code == 0, f"{command}\n{said}"
        assert operations or command.startswith("compare"), command


def test_that_is_every_command_with_a_device():
    takers = {each.name for each in app.registered_commands if "device" in each.callback.__annotations__}
    assert takers == {command.split()[0] for group in COMMANDS.values() for command in group}


def test_the_pretend_device_refuses_a_stray_tensor(blocks):
    Path("stray.py").write_text(
        "import torch\n"
        "from gvae_backbones.mlp_vae import MlpVae\n"
        "class Stray(MlpVae):\n"
        "    def encode(self, x):\n"
        "        return super().encode(x + torch.zeros(16))\n"
    )
    ((code, _, said),) = on_pretend_device(f"train --data {blocks} --backbone stray.py:Stray {BRIEF}")
    assert code and "mixes devices" in said


def test_a_card_without_kernels_is_passed_over_aloud_or_refused(gvae, guided, monkeypatch):
    ones = torch.ones

    def failing(*shape, device=None, **options):
        if str(device).startswith("cuda"):
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore advice")
        return ones(*shape, device=device, **options)

    with monkeypatch.context() as patch:
        patch.setattr(torch, "ones", failing)
        patch.setattr(torch.cuda, "is_available", lambda: True)
        patch.setattr(torch.cuda, "device_count", lambda: 1)
        assert "no kernel image" in gvae("sample", guided.path, "--device", "cuda", code=2).stderr
        patch.setattr(devices, "aloud", (said := []).append)
        assert devices.pick_device("auto") == torch.device("cpu")
    assert "Using the CPU" in said[0] and "no kernel image" in said[0]


@pytest.mark.parametrize("name", ["auto", "cuda"])
def test_taking_a_card_turns_tf32_off(monkeypatch, name):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    monkeypatch.setattr(devices, "kernel_fault", lambda _: None)
    for key, value in {"is_available": lambda: True, "device_count": lambda: 1, "set_device": lambda _: None}.items():
        monkeypatch.setattr(torch.cuda, key, value)
    assert devices.pick_device(name) == torch.device("cuda", 0)
    assert not torch.backends.cudnn.allow_tf32


def exhaust_the_gpu(*_):
    raise torch.OutOfMemoryError


@pytest.mark.parametrize("exhaust", [exhaust_the_gpu, lambda *_: torch.empty(2**55), lambda *_: np.empty(2**55)])
def test_running_out_of_memory_gets_a_message(gvae, blocks, monkeypatch, exhaust):
    monkeypatch.setattr(Vae, "losses", exhaust)
    said = gvae("train", "--data", blocks, code=2).stderr
    assert "Out of memory" in said and "--batch-size" in said


def test_the_loss_scale_is_resumed(blocks, monkeypatch):
    monkeypatch.setattr(vae_learner, "pick_precision", lambda *_: torch.float16)
    first, second = (trainer_for(blocks, "none", {}, backbone="mlp-vae", batch_size=8) for _ in range(2))
    for _ in range(4):
        first.take_step()
    assert first.learner.scaler.state_dict() != second.learner.scaler.state_dict()
    second.learner.restore(first.learner.state())
    assert first.learner.scaler.state_dict() == second.learner.scaler.state_dict()


def test_the_template_fits_area_means_with_no_pooling_that_a_device_may_lack(monkeypatch):
    np.save("odd.npy", x := sprites(size=45)[:, :43])
    trainer = trainer_for("odd.npy", "unsupervised", {}, batch_size=8)
    (guide,), x = trainer.learner.network.guides, torch.from_numpy(x) / 255
    assert torch.allclose(guide.down.T @ x @ guide.across, F.adaptive_avg_pool2d(x, (22, 23)), atol=1e-6)
    monkeypatch.delattr(F, "adaptive_avg_pool2d")
    assert trainer.take_step()["pca"] > 0
