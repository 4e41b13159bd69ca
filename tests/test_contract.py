"""What every installed part must do, on sprites, on colour images and on a table."""

import itertools

import pytest
import torch
from PIL import Image

from gvae_cli import api
from gvae_cli.config.registry import installed
from gvae_cli.evaluation import heldout
from gvae_cli.render import charts, curves
from helpers import history, patients, wears_hat

BACKBONES = ["timm:test_resnet" if name == "timm" else name for name in installed("backbone") if name != "feature-vae"]
GUIDES, OBJECTIVES = [*installed("guide"), "none"], list(installed("objective"))
ON_BLOCKS = [*itertools.product(BACKBONES, GUIDES, OBJECTIVES), ("timm", "none", "vae")]
IN_COLOUR = [
    (backbone, GUIDES[(i + j) % len(GUIDES)], objective)
    for (i, backbone), (j, objective) in itertools.product(enumerate(BACKBONES), enumerate(OBJECTIVES))
]
"""Every pair of parts meets."""


@pytest.fixture(autouse=True)
def brief_ending(monkeypatch):
    """The curves and the size of the training sample are the same for every part, and are tested elsewhere."""
    monkeypatch.setattr(curves, "curves", lambda *_: Image.new("L", (1, 1)))
    monkeypatch.setattr(charts, "chart", lambda *_: Image.new("L", (1, 1)))
    monkeypatch.setattr(heldout, "TRAINING_IMAGES", 20)


@pytest.mark.parametrize(
    ("each_kind", "backbone", "guide", "objective"),
    [*(("blocks", *parts) for parts in ON_BLOCKS), *(("portraits", *parts) for parts in IN_COLOUR)],
    indirect=["each_kind"],
)
def test_every_combination_trains_saves_loads_and_traverses(each_kind, backbone, guide, objective):
    arguments = {"backbone": backbone, "guide": guide, "objective": objective, "steps": 2, "batch_size": 4}
    if (backbone, guide) == ("neural-statistician", "unsupervised"):
        with pytest.raises(api.UserError, match="no one pose"):
            api.train(each_kind, **arguments)
        arguments["deform"] = "none"
    trained = api.train(each_kind, **arguments, out="run")
    loaded, image = api.load("run"), next(each_kind.glob("*/*.png"))
    assert {"val_loss", "val_squared_error"} <= history("run")[-1].keys()
    assert torch.equal(loaded.encode(image), trained.encode(image))
    assert loaded.sample(2).isfinite().all()
    assert loaded.traverse(1, rows=1, out="sweep.png").size == Image.open("sweep.png").size


@pytest.mark.parametrize(("guide", "objective"), list(itertools.product(GUIDES, OBJECTIVES)))
def test_every_guide_and_objective_takes_a_table_with_words_and_gaps(guide, objective):
    rows = patients(60)
    trained = api.train(rows, attrs="sick,age", guide=guide, objective=objective, steps=2, batch_size=4, out="run")
    assert {"val_loss", "val_squared_error"} <= history("run")[-1].keys()
    assert torch.equal(api.load("run").encode(rows), trained.encode(rows))
    assert trained.encode(rows).isfinite().all()
    assert trained.sample(2).notna().all(axis=None)


@pytest.mark.parametrize("guide", ["unsupervised", "supervised"])
@pytest.mark.parametrize(("backbone", "size"), [("conv-vae", 28), ("conv-vae", 64), ("ali-vae", 32)])
def test_the_paper_recipe_has_none_of_our_terms(each_kind, backbone, size, guide):
    brief = {"steps": 1, "batch_size": 4, "out": "run", "options": {"data.test_share": 0.02}}
    api.train(each_kind, backbone=backbone, guide=guide, recipe="paper", image_size=size, **brief)
    terms = {key for key in history("run")[0] if not key.startswith(("val_", "train_"))}
    own = {"pca", "orthogonality"} if guide == "unsupervised" else {"excitation", "inhibition", "adversary"}
    assert terms == {"step", "seconds", "images_per_second", "reconstruction", "kl"} | own


@pytest.mark.parametrize("size", [(4, 4), (79, 79), (17, 50)])
def test_conv_vae_takes_any_size(each_kind, size):
    channels = len(Image.open(next(each_kind.rglob("*.png"))).getbands())
    assert api.train(each_kind, image_size=size, steps=1, batch_size=4).sample(1).shape == (1, channels, *size)


def test_a_dial_works_on_colour_images(portraits):
    model = api.train(
        portraits, guide="supervised", steps=300, batch_size=32, options={"backbone.width": 32, "train.perceptual": 0}
    )
    bare, hats = (sorted(portraits.glob(f"{name}/*1.png")) for name in ("bare", "hat"))
    assert wears_hat(model.edit(bare, {"class": "hat"})).mean() > 0.8
    assert wears_hat(model.edit(hats, {"class": "bare"})).mean() < 0.2
