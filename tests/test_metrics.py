"""Disentanglement metrics and probes, on cases whose answers are known."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gvae_cli.core import Posterior
from gvae_cli.evaluation import disentanglement as metrics
from gvae_cli.evaluation.probes import predictions
from gvae_plugins.guides.supervised.erasure import Eraser

RANDOM = np.random.default_rng(0)
FACTORS = RANDOM.integers(10, size=(1500, 10))
IDENTITY, ZERO, DOUBLED = FACTORS * 1.0, FACTORS * 0.0, np.hstack([FACTORS, FACTORS]) * 1.0


def readable(inputs, labels, continuous):
    said = predictions(inputs, labels, np.arange(len(labels)), continuous)
    return {probe: np.mean(each == labels) for probe, each in said.items()}


@pytest.mark.parametrize("metric", [metrics.z_diff, metrics.factor_score, metrics.sap_continuous, metrics.mig])
def test_identity_and_zero_codes(metric):
    assert metric(IDENTITY, FACTORS) >= 0.9
    assert metric(ZERO, FACTORS) <= 0.2


@pytest.mark.parametrize("metric", [metrics.sap_continuous, metrics.sap_discrete, metrics.mig])
def test_a_duplicated_code_has_no_gap(metric):
    assert metric(DOUBLED[:, ::5], FACTORS[:, ::5]) <= 0.1


def test_discrete_sap_of_a_perfect_binary_code():
    bits = FACTORS[:, :3] % 2
    assert metrics.sap_discrete(2.0 * bits - 1, bits) == pytest.approx(0.5, abs=0.05)


def test_dci():
    assert min(metrics.dci(IDENTITY, FACTORS).values()) >= 0.9
    doubled = metrics.dci(DOUBLED, FACTORS)
    assert doubled["dci_disentanglement"] >= 0.9
    assert doubled["dci_completeness"] == pytest.approx(0.699, abs=0.1)
    assert max(metrics.dci(RANDOM.permuted(IDENTITY, axis=1)[:600], FACTORS[:600]).values()) <= 0.25


@pytest.mark.parametrize(
    ("importance", "expected"),
    [
        (np.eye(5), (1, 1)),
        (np.eye(5)[:2], (1, 1)),
        (np.eye(3, 2), (1, 1)),
        (np.zeros((10, 10)), (0, 0)),
        (np.vstack([np.eye(5)] * 2), (1, 1 - np.log10(2))),
        (np.hstack([np.eye(5)] * 2), (1 - np.log10(2), 1)),
    ],
)
def test_dci_of_importance_matrices(importance, expected):
    assert (metrics.concentration(importance), metrics.concentration(importance.T)) == pytest.approx(expected, abs=1e-6)


def test_latents_and_factors_from_files(gvae):
    factors = pd.DataFrame(np.indices((6, 5, 4)).reshape(3, -1).T, columns=list("abc")).rename_axis("id")
    factors.to_csv("factors.csv")
    (factors + RANDOM.normal(0, 0.01, factors.shape)).sample(frac=1, random_state=0).to_csv("latents.csv")
    scores = json.loads(gvae("eval", "--latents", "latents.csv", "--factors", "factors.csv", "--json").stdout)
    assert scores["disentanglement"]["scores"]["z_diff"]["value"] == 1
    assert scores["disentanglement"]["scores"]["sap_continuous"]["value"] > 0.95

    np.save("some.npy", factors[1:].to_numpy())
    partial = json.loads(gvae("eval", "--latents", "some.npy", "--factors", "some.npy", "--json").stdout)
    assert list(partial["skipped"]) == ["z-diff", "factor"]
    assert "119 rows" in gvae("eval", "--latents", "some.npy", "--factors", "factors.csv", code=2).stderr


def test_probes_find_an_attribute_hidden_in_a_tiny_range():
    bits = RANDOM.integers(2, size=(600, 2))
    hidden = readable(1e-4 * (bits + RANDOM.normal(0, 0.1, bits.shape)), bits.sum(1) % 2, continuous=False)
    assert hidden["linear"] < 0.7
    assert hidden["nonlinear"] > 0.95


def test_erasure_removes_an_attribute_that_sets_the_spread():
    torch.manual_seed(0)
    label = torch.randint(2, (4000, 1)).float()
    z = torch.cat([torch.randn(4000, 2) * (0.4 + label) + label, 1e-3 * label], dim=1)
    eraser = Eraser(3, 1)
    eraser.fit(Posterior(z[:3000], torch.zeros(3000, 3)), label[:3000], restraint=0.01, steps=200)
    erased = eraser(z[3000:], label[3000:])[0].numpy()
    assert readable(z[3000:].numpy(), label[3000:, 0].numpy(), False)["nonlinear"] > 0.95
    assert readable(erased, label[3000:, 0].numpy(), False)["nonlinear"] < 0.6


@given(st.integers(1, 9), st.integers(0, 99))
def test_erasure_loses_nothing(size, seed):
    torch.manual_seed(seed)
    eraser, z, condition = Eraser(size, 2), torch.randn(5, size), torch.randn(5, 2)
    for parameter in eraser.parameters():
        parameter.normal_(0, 0.1)
    assert torch.allclose(eraser.inverse(eraser(z, condition)[0], condition), z, atol=1e-4)


def test_a_continuous_factors_scores_do_not_jump_and_are_withheld_on_few_rows():
    factors = np.random.default_rng(0).normal(size=(2000, 2))

    def score(factors):
        return metrics.score(factors, dict(enumerate(factors.T)), ["mig", "dci"][: 1 + (len(factors) < 500)], False)

    for count in (100, 101):
        assert (score(factors[:count])["scores"], set(score(factors[:count])["skipped"])) == ({}, {"mig", "dci"})
    for distinct in (100, 101):
        repeated = np.stack(
            [np.random.default_rng(i).choice(each[:distinct], 2000) for i, each in enumerate(factors.T)], 1
        )
        assert score(repeated)["scores"]["mig"]["value"] > 0.9


@pytest.mark.parametrize("saved", [{"index": False}, {"header": False}], ids=["numbered columns", "bare index"])
def test_a_header_or_an_index_is_never_scored_as_data(gvae, saved):
    pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3))).to_csv("z.csv", **saved)
    assert "Give its columns names" in gvae("eval", "--latents", "z.csv", "--factors", "z.csv", code=2).stderr
