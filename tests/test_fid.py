"""FID and KID. The networks have random weights from a local file, except in the one test that downloads."""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torch_fidelity
from safetensors.torch import save_file
from torch_fidelity import feature_extractor_inceptionv3 as inception

from gvae_cli.evaluation.features import Features, TimmFeatures
from helpers import save

NETWORK = "timm:test_convnext"
LOCAL = ["--features", NETWORK, "--weights", "net.safetensors"]
torch_fidelity.register_feature_extractor(NETWORK, TimmFeatures)


@pytest.fixture(autouse=True)
def weights(in_empty_folder):
    torch.manual_seed(0)
    save_file(timm.create_model("test_convnext").state_dict(), "net.safetensors")


def noisy(name, noise, count=24):
    random = np.random.default_rng(0)
    for i in range(count):
        smooth = random.uniform(60, 200, (2, 2, 3)).repeat(8, 0).repeat(8, 1)
        save(
            (smooth + noise * random.normal(size=smooth.shape)).clip(0, 255).astype(np.uint8),
            Path(f"{name}/{i:02d}.png"),
        )
    return name


def fid(gvae, *words):
    return json.loads(gvae("fid", *words, "--json").stdout)


def test_it_is_zero_for_a_set_with_itself_and_rises_with_noise(gvae):
    real = noisy("real", 0)
    same, little, much = (fid(gvae, real, noisy(f"n{noise}", noise), *LOCAL)["fid"] for noise in (0, 20, 80))
    assert abs(same) < 0.01 * little
    assert little < much


def test_it_equals_torch_fidelity(gvae):
    ours = fid(gvae, noisy("a", 0), noisy("b", 40), *LOCAL)
    theirs = torch_fidelity.calculate_metrics(
        input1="a", input2="b", fid=True, kid=True, kid_subset_size=12, cuda=False, cache=False, save_cpu_ram=True,
        feature_extractor=NETWORK, feature_extractor_weights_path="net.safetensors", verbose=False,
    )  # fmt: skip
    assert ours["fid"] == pytest.approx(theirs["frechet_inception_distance"], rel=1e-3)
    assert ours["kid"] == pytest.approx(theirs["kernel_inception_distance_mean"], rel=1e-3, abs=1e-6)
    assert (ours["network"], ours["images"]) == (NETWORK, [24, 24])
    assert "KID" in ours["note"]


def test_the_standard_inception_from_a_local_file(gvae, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(inception, "load_state_dict_from_url", lambda *_, **__: {})
        patch.setattr(inception.FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        network = inception.FeatureExtractorInceptionV3("inception-v3-compat", ["2048"])
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    torch.save(network.state_dict(), "inception.pth")
    ours = fid(gvae, noisy("a", 0, 4), noisy("b", 60, 4), "--weights", "inception.pth")
    theirs = torch_fidelity.calculate_metrics(
        input1="a", input2="b", fid=True, cuda=False, cache=False, save_cpu_ram=True,
        feature_extractor_weights_path="inception.pth", verbose=False,
    )  # fmt: skip
    assert ours["fid"] == pytest.approx(theirs["frechet_inception_distance"], rel=1e-3)
    assert ours["features"] == 2048


def test_features_are_cached_by_content(gvae, monkeypatch):
    save(np.zeros((40, 9), np.uint8), Path(noisy("mixed", 5)) / "grey.png")
    first = fid(gvae, "mixed", noisy("other", 30), *LOCAL)
    Path("mixed").rename("moved")
    with monkeypatch.context() as patch:
        patch.setattr(Features, "__call__", None)
        assert fid(gvae, "moved", "other", *LOCAL)["fid"] == first["fid"]
    save(np.full((40, 9), 255, np.uint8), Path("moved/grey.png"))
    assert fid(gvae, "moved", "other", *LOCAL)["fid"] != first["fid"]


def test_a_checkpoints_interpolations_and_samples(gvae, guided):
    pair = fid(gvae, guided.path, "--pair", "tall,wide", "-n", "8", *LOCAL)
    assert (pair["images"], pair["scored"]) == ([8, 8], "interpolations between tall and wide")
    assert "30 real, 30 scored" in gvae("fid", guided.path, *LOCAL).stdout
    assert "Did you mean 'wide'" in gvae("fid", guided.path, "--pair", "tall,wid", *LOCAL, code=2).stderr


def test_no_network_stands_in_for_another(gvae, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(inception, "load_state_dict_from_url", offline)
    assert "--weights" in gvae("fid", noisy("a", 0), "a", code=2).stderr
    assert "does not hold the weights" in gvae("fid", "a", "a", "--weights", "net.safetensors", code=2).stderr
    Path("object.pth").write_bytes(pickle.dumps(Path("anything"), protocol=2))
    assert "does not hold the weights" in gvae("fid", "a", "a", "--weights", "object.pth", code=2).stderr


@pytest.mark.skipif(not os.environ.get("GVAE_TEST_DOWNLOADS"), reason="it downloads weights; set GVAE_TEST_DOWNLOADS=1")
def test_published_weights_are_downloaded_from_the_hub(gvae):
    result = fid(gvae, noisy("a", 0, 4), noisy("b", 60, 4), "--features", "timm:resnet18.a1_in1k")
    assert (result["weights"], result["features"], result["fid"] > 0) == ("published", 512, True)
