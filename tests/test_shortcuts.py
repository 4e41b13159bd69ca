"""The quicker ways give what the plain ones would."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
from sklearn.mixture import GaussianMixture
from torch import nn

from gvae_backbones import patch_convolutions
from gvae_backbones.authors_networks import paper_networks_28
from gvae_backbones.timm_vae import TimmConfig, TimmVae
from gvae_cli.core import DataSpec
from gvae_cli.data.config import DataConfig
from gvae_cli.data.load import load_data
from gvae_cli.evaluation import bootstrap, classifier
from gvae_cli.model.density import FLOOR, mixture_of
from helpers import GVAE, plan_for

CARELESS = """
import atexit
from gvae_backbones.mlp_vae import MlpVae

class Careless(MlpVae):
    pass

Careless.log = open("careless.log", "w")
Careless.log.write("begun")
atexit.register(print, "ended")
"""


@pytest.mark.parametrize(
    ("command", "unused"),
    [("inspect {}", "torch pandas"), ("list", "timm sklearn"), ("traverse {}", "timm sklearn matplotlib")],
)
def test_a_command_imports_no_slow_library_that_it_does_not_use(guided, command, unused):
    words = [sys.executable, "-X", "importtime", "-m", "gvae_cli", *command.format(guided.path).split()]
    lines = subprocess.run(words, check=True, capture_output=True, text=True).stderr.splitlines()
    imported = {line.split()[-1].partition(".")[0] for line in lines}
    assert "pydantic" in imported and imported.isdisjoint(unused.split())


@pytest.mark.parametrize(("steps", "status"), [("1", 0), ("1 --attrs absent", 2)])
def test_the_quick_exit_is_quiet_and_loses_nothing(blocks, tmp_path, steps, status):
    (tmp_path / "careless.py").write_text(CARELESS)
    words = [*GVAE, "train", "--data", blocks, "--backbone", "careless.py:Careless", "--steps", *steps.split()]
    result = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == status
    assert result.stdout.endswith("ended\n") and (tmp_path / "careless.log").read_text() == "begun"
    assert "leaked" not in result.stderr


def test_patch_convolutions_have_the_plain_ones_values_and_gradients(monkeypatch):
    torch.manual_seed(0)
    (encoder, decoder), x, found = paper_networks_28(3, 4), torch.rand(2, 3, 28, 28).double(), []
    for by_patches in (False, True):
        monkeypatch.setattr(patch_convolutions, "gains", lambda _, answer=by_patches: answer)
        network = copy.deepcopy(nn.Sequential(*encoder[:-1], nn.AdaptiveAvgPool1d(4), decoder)).double()
        (made := network(x)).square().sum().backward()
        found.append([made, *(each.grad for each in network.parameters())])
    torch.testing.assert_close(*found)


def test_one_gaussian_is_a_mixture_of_one():
    z = torch.randn(100, 3, generator=torch.Generator().manual_seed(0)).double().cumsum(1)
    (_, means, covariances), theirs = mixture_of(z, 1), GaussianMixture(reg_covar=FLOOR).fit(z.numpy())
    assert np.allclose(means, theirs.means_) and np.allclose(covariances, theirs.covariances_)


@pytest.mark.parametrize("units", [bootstrap.MANY, bootstrap.MANY + 1])
def test_bootstrap_draws_are_multinomial(units):
    draws = bootstrap.draws_of(units)
    assert (draws.sum(1) == units).all()
    assert draws.var(0).mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("readable", "method"), [(True, "a small CNN"), (False, "a narrow timm resnet10t")])
def test_the_small_classifier_is_kept_only_if_it_reads_the_labels(blocks, monkeypatch, readable, method):
    monkeypatch.setattr(classifier, "MANY", 200)
    monkeypatch.setattr(classifier, "CALIBRATION_IMAGES", 50)
    column = (data := load_data(DataConfig(source=str(blocks)))).columns["class"]
    if not readable:
        np.random.default_rng(0).shuffle(column.values)
    made = classifier.AttributeClassifier(data, [column.describe("class", data.splits["train"])], torch.device("cpu"))
    assert made.method("class") == method


@pytest.mark.parametrize(
    ("guide", "latents", "batch_size"),
    [("unsupervised", None, 256), ("unsupervised", 32, 128), ("unsupervised,supervised", None, 128)],
)
def test_many_digits_get_large_batches_with_few_latents_and_no_labels(guide, latents, batch_size):
    random = np.random.default_rng(0)
    np.savez("many.npz", x=random.integers(0, 256, (25_000, 8, 8), np.uint8), label=random.integers(2, size=25_000))
    assert plan_for("many.npz", guide, preset="digits", latent_dim=latents).config.train.batch_size == batch_size


def test_a_timm_model_gets_its_least_size_if_it_cannot_take_the_data_s():
    backbone = TimmVae(TimmConfig(variant="halonet26t"), DataSpec(shape=(1, 28, 28), size=10), 4)
    assert backbone.encoder.size == (256, 256)
    assert backbone.encode(torch.rand(2, 1, 1, 28, 28)).mean.shape == (2, 4)
