"""Spectra share one scale, and are drawn as curves."""

import numpy as np
import pandas as pd
import pytest

from gvae_cli import api
from helpers import plan_for

RANDOM, PLACES = np.random.default_rng(0), np.arange(400, 520, 2.5)
DOSE = RANDOM.uniform(1, 5, 200)
SPECTRA = DOSE[:, None] * np.exp(-((PLACES - 480) ** 2) / 100) + RANDOM.normal(0, 0.01, (200, 48))
UNRELATED = RANDOM.normal(size=(200, 48)) * RANDOM.lognormal(0, 2, 48)


def signal_of(path, **options):
    return plan_for(path, options=options).data.preprocess.signal


def test_an_array_is_a_signal_if_it_is_smooth():
    np.save("s.npy", SPECTRA)
    np.save("u.npy", UNRELATED)
    found = plan_for("s.npy")
    assert (found.config.preset, found.spec.signal) == ("signals", (0, 48))
    assert found.data.examples(np.arange(200))[:, :10].std() < 0.01
    assert signal_of("u.npy") is signal_of("s.npy", **{"data.scale": "each"}) is None
    assert signal_of("u.npy", **{"data.scale": "shared"}) == (0, 48)


@pytest.mark.parametrize(
    ("values", "headings", "found"),
    [
        (UNRELATED, [f"{each} nm" for each in PLACES], (0, 48)),
        (SPECTRA, [f"V{each}" for each in range(1, 49)], (0, 48)),
        (UNRELATED, [f"V{each}" for each in range(2, 50)], None),
        (SPECTRA, [a + b for a in "abcdefgh" for b in "uvwxyz"], None),
    ],
)
def test_a_table_goes_by_its_headings_too(values, headings, found):
    pd.DataFrame(values, columns=headings).to_csv("t.csv", index=False)
    assert signal_of("t.csv") == found


@pytest.mark.parametrize("dialect", [{}, {"sep": ";", "decimal": ","}])
def test_wavelengths_alone_make_a_header(dialect):
    headings = [str(each).replace(".", dialect.get("decimal", ".")) for each in PLACES]
    pd.DataFrame(SPECTRA.round(4), columns=headings).to_csv("t.csv", index=False, **dialect)
    data = plan_for("t.csv").data
    assert (len(data.store), [each.name for each in data.preprocess.features]) == (200, headings)


def test_an_edit_moves_the_peak_and_leaves_quiet_channels_quiet():
    table = pd.DataFrame(SPECTRA, columns=PLACES).assign(operator=RANDOM.choice(["a", "b"], 200))
    model = api.train(table, {"dose": DOSE}, steps=400)
    assert model.preprocess.signal == (0, 48)
    low = table[DOSE < 3]
    change = model.edit(low, dose="+=1.5")[PLACES] - low[PLACES]
    assert change[480.0].median() == pytest.approx(1.5, rel=0.1)
    assert change[PLACES[:16]].abs().max(axis=None) < 0.1
    assert model.traverse("dose", low).width > 1000
