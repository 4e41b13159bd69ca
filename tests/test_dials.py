import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gvae_cli.core import Dial, UserError


@given(st.floats(-3, 3), st.sampled_from(["linear", "factor"]), st.floats(0.05, 1), st.sampled_from(["", "°", "px"]))
def test_a_caption_sets_the_value_that_it_describes(z, kind, unit, suffix):
    dial = Dial(name="d", kind=kind, slots=(0,), unit=unit, suffix=suffix * (kind == "linear"))
    assert dial.latents(dial.describe(z))[0] == pytest.approx(z, abs=0.15)


def test_units():
    assert Dial(name="age", kind="linear", slots=(0,), unit=10, offset=50).latents("70") == [2]
    scale = Dial(name="scale", kind="factor", slots=(0,), unit=0.1)
    assert scale.latents(math.e) == pytest.approx([10])
    assert scale.latents("1.16x") == scale.latents("1.16×") == scale.latents(1.16)
    with pytest.raises(UserError, match="above 0"):
        scale.latents(0)


@pytest.mark.parametrize(("word", "level"), [(True, 2), ("Yes", 2), ("1", 2), ("false", -1), ("-1", -1), (0, -1)])
def test_truth_values(word, level):
    assert Dial(name="d", kind="choice", slots=(0,), classes=("false", "true"), on=2).latents(word) == [level]
