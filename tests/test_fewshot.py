"""Few-shot episodes, scoring and protocols."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.distributions import Normal, kl_divergence

from gvae_backbones.centring import Centring
from gvae_backbones.statistician_networks import gaussian_kl
from gvae_cli import api
from gvae_cli.api.few_shot import trained_classes
from gvae_cli.core import Posterior
from gvae_cli.data.config import DataConfig
from gvae_cli.data.load import load_data
from gvae_cli.data.readers import glyphs, omniglot
from gvae_cli.evaluation import episodes, fewshot
from gvae_plugins.guides.supervised.embedding import episodic_loss, mixup_loss, pair_loss
from helpers import TINY, block, plan_for, save

CPU = torch.device("cpu")


@pytest.fixture(scope="session")
def statistician(tmp_path_factory):
    out = tmp_path_factory.mktemp("statistician") / "run"
    options = {"backbone.width": 16}
    return api.train(
        "glyphs", backbone="neural-statistician", guide="supervised", steps=150, batch_size=48, options=options, out=out
    )


def scores(result, row="model"):
    return [cell["accuracy"] for cell in json.loads(result.stdout)[row]]


def normal(posterior):
    return Normal(posterior.mean, (posterior.logvar / 2).exp())


def test_divergences_are_the_kl_from_the_set_to_the_query():
    torch.manual_seed(0)
    support, query = Posterior(*torch.randn(2, 4, 3)), Posterior(*torch.randn(2, 1, 3))
    exact, ours = kl_divergence(normal(support), normal(query)).sum(1), fewshot.divergences(support, query)[0]
    assert torch.allclose(ours - ours[0], exact - exact[0], atol=1e-4)
    assert gaussian_kl(support, query).item() == pytest.approx(exact.sum().item())


def test_episodic_loss():
    members = torch.tensor([[[0.0], [0.0]], [[1.0], [1.0]]])
    assert episodic_loss(members, torch.tensor([0, 1]), 2).item() == pytest.approx(np.log(1 + np.exp(-2)))
    assert episodic_loss(members, torch.tensor([7, 7]), 2).item() == 0


def test_pair_loss():
    """Each image has one of its own at distance 0, and two others at distance 1."""
    members = torch.tensor([[[0.0], [0.0]], [[1.0], [1.0]]])
    assert pair_loss(members, torch.tensor([0, 1]), 2).item() == pytest.approx(np.log(1 + 2 * np.exp(-2)))
    assert pair_loss(members, torch.tensor([7, 7]), 2).item() == 0


def test_turning_an_image_only_reorders_its_views(statistician):
    x, embedder = torch.tensor(glyphs.drawings()[:6]) / 255, fewshot.embedder_of(statistician.trained)
    assert isinstance(embedder, fewshot.Turned)
    each_turned = torch.cat([embedder.embed(x.rot90(turn, (2, 3))) for turn in range(4)])
    assert torch.allclose(fewshot.Encoded.of(embedder, x.split(4), CPU, 4).embedded, each_turned, atol=1e-3)


def test_mixup_blends_labels_as_it_blends_latents():
    torch.manual_seed(0)
    share = torch.rand(2)
    torch.manual_seed(0)
    loss = mixup_loss(torch.log, torch.eye(2), torch.tensor([0, 1]), torch.full((2,), 0.5))
    assert loss.item() == pytest.approx(torch.distributions.Bernoulli(share).entropy().mean().item())


def test_episodes_hold_distinct_classes_and_images():
    pool = episodes.Pool.of(load_data(DataConfig(source="glyphs")))
    drawn = episodes.draw(pool, 20, 5, 30, seed=0)
    assert drawn.shape == (30, 20, 20)
    assert all(len(np.unique(episode)) == 400 for episode in drawn)
    classes = np.concatenate([pool.labels + 1000 * turn for turn in range(4)])[drawn]
    assert (classes == classes[..., :1]).all()
    assert np.array_equal(drawn, episodes.draw(pool, 20, 5, 30, seed=0))


def test_training_beats_pixels(gvae, statistician):
    result = gvae("fewshot", statistician.path, "--data", "glyphs", "--episodes", "50", "--json")
    errors, pixel_errors = (1 - np.array(scores(result, row)) for row in ("model", "pixels"))
    assert (errors < pixel_errors / 2).all()
    assert len(statistician.names) == 64


def test_any_backbone_can_be_scored_but_not_on_its_own_classes(gvae, guided, blocks):
    assert "20-way 1-shot" in gvae("fewshot", guided.path, "--data", "glyphs", "--episodes", "5").stdout
    refused = gvae("fewshot", guided.path, "--data", blocks, "--ways", "2", "--shots", "1", code=2)
    assert "training includes square" in refused.stderr


def test_without_a_checkpoint_it_trains_once(gvae):
    words = ["fewshot", "--data", "glyphs", "--ways", "20", "--shots", "1", "--episodes", "5", "--steps", "2", "--json"]
    first, second = gvae(*words), gvae(*words)
    assert "trained first" in first.stderr
    assert "newest run that suits" in second.stderr
    assert scores(first) == scores(second)


def test_a_folder_of_classes_is_split_by_class(gvae):
    for index, image in enumerate(glyphs.drawings()[:400:4]):
        save(image[0], Path(f"own/c{index // 5}/{index}.png"))
    result = gvae(
        "fewshot", "--data", "own", "--ways", "5", "--shots", "1", "--episodes", "5", "--steps", "2", "--json"
    )
    assert json.loads(result.stdout)["model"][0]["queries"] == 4
    assert len(trained_classes(api.load("ckpt.safetensors"))) == 13


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--ways 601", "at most 600 ways fit"),
        ("--shots 20", "at most 19 shots fit"),
        ("--ways 1", "from 2 up"),
        ("--protocol lake", "Omniglot"),
    ],
)
def test_what_does_not_fit_is_refused_before_training(gvae, words, message):
    assert message in gvae("fewshot", "--data", "glyphs", *words.split(), code=2).stderr
    assert not Path("runs").exists()


def test_an_interval_covers_the_images_however_many_the_episodes():
    queries = np.random.default_rng(0).integers(30, size=(5000, 10))
    over_episodes, over_both = (fewshot.summary(queries < 15, each)["interval"] for each in (None, queries))
    assert over_episodes < 0.01
    assert over_both == pytest.approx(1.96 * 0.5 / np.sqrt(29), rel=0.01)


def test_a_scan_is_read_as_a_clean_drawing_is(statistician):
    ink = np.kron(glyphs.drawings()[-1, 0], np.ones((8, 8))) / 255
    forms = {"clean": 255 * (1 - ink), "negative": 255 * ink, "scan": np.linspace(190, 220, 224) - 60 * ink}
    clean, *others = (statistician.encode(save(x.astype(np.uint8), Path(f"{name}.png"))) for name, x in forms.items())
    assert all(torch.cosine_similarity(clean, each) > 0.97 for each in others)


def test_it_exports(statistician):
    pytest.importorskip("onnxruntime")
    statistician.export("onnx")
    assert {path.name for path in Path("onnx").glob("*.onnx")} == {"encoder.onnx", "decoder.onnx"}


def test_the_command_that_training_suggests_works(gvae):
    for index, image in enumerate(glyphs.drawings()[:400:4]):
        save(image[0], Path(f"my own/c{index // 5}/{index}.png"))
    words = ["--backbone", "neural-statistician", "--guide", "supervised", "--opt", "data.holdout=validation"]
    said = gvae("train", "--data", "my own", *words, "--steps", 1).stdout.partition("Next: gvae")[2]
    assert "4 classes of my own" in gvae(*shlex.split(said), "--episodes", 2).stdout


def test_without_omniglot_it_says_what_to_do(gvae, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("pooch.retrieve", offline)
    message = gvae("fewshot", "--ways", "20", "--shots", "1", code=2).stderr
    assert all(word in message for word in ("images_background.zip", "images_evaluation.zip", "--data glyphs"))


def test_own_images_are_labelled_each_on_its_own(gvae, statistician):
    drawings = 255 - glyphs.drawings()[-100:, 0].reshape(5, 20, 28, 28)
    for name, images in zip(["a", "b", "c", "d", "=e"], drawings, strict=True):
        for i, image in enumerate(images):
            save(image, Path("support", name, f"{i}.png") if i < 5 else Path("query", f"{name}{i}.png"))
    save(drawings[0, 5], Path("alone/a5.png"))
    for folder in ("query", "alone"):
        gvae("fewshot", statistician.path, "--support", "support", "--query", folder, "--out", f"{folder}.csv")
    table, alone = pd.read_csv("query.csv", index_col="id"), pd.read_csv("alone.csv", index_col="id")
    assert np.mean([label[-1] in name[:4] for name, label in table["class"].items()]) > 0.9
    assert "'=e" in set(table["class"])
    assert table.loc["a5.png", "margin"] == pytest.approx(alone.loc["a5.png", "margin"], rel=1e-2)


def test_sampling_a_class_from_a_few_images(gvae, statistician):
    gvae("sample", statistician.path, "--image", save(block(3, 9, 2, 2), Path("a.png")), "-n", "2", "--out", "new")
    first, second = (np.array(Image.open(path)) for path in Path("new").iterdir())
    assert first.mean() > 128
    assert not np.array_equal(first, second)


def test_drawings_are_of_the_class_that_was_given(statistician):
    sets = torch.tensor(glyphs.drawings()[-200:]).view(10, 20, 1, 28, 28) / 255
    centring = Centring(0.56)

    def typical(x):
        return centring.centred(x, centring.places(x)).mean(0).flatten()

    drawn = torch.stack([typical(statistician.trained.sample(8, {}, each[:5], seed=0)) for each in sets])
    real = torch.stack([typical(each[5:]) for each in sets])
    assert (torch.cdist(drawn, real).argmin(1) == torch.arange(10)).sum() >= 9


@pytest.mark.parametrize("shape", [(1, 40, 40), (3, 36, 48)])
@pytest.mark.parametrize("ground", [0.0, 1.0])
def test_centring_takes_away_place_and_size_and_puts_them_back(shape, ground):
    down, across = torch.meshgrid(*(torch.arange(side) + 0.5 for side in shape[1:]), indexing="ij")
    discs = [(radius - torch.hypot(down - y, across - x)).sigmoid() for y, x, radius in [(14, 15, 7), (21, 24, 10)]]
    x, centring = (ground - torch.stack(discs)[:, None].expand(-1, *shape)).abs(), Centring(0.3)
    centring.fit(x)
    centred = centring.centred(x, places := centring.places(x))
    assert (centred[0] - centred[1]).abs().mean() < (x[0] - x[1]).abs().mean() / 8
    assert (centring.placed(centred, places) - x).abs().mean() < 0.01


@pytest.mark.parametrize(("per_class", "set_size"), [(2, 2), (9, 4)])
def test_sets_fit_the_classes(per_class, set_size):
    for index, image in enumerate(glyphs.drawings()[: 12 * per_class]):
        save(image[0], Path(f"own/c{index // per_class}/{index}.png"))
    assert plan_for("own", "supervised", backbone="neural-statistician").spec.set_size == set_size


def test_the_paper_recipe_classifies_and_inhibits():
    api.train(
        "glyphs",
        backbone="neural-statistician",
        guide="supervised",
        recipe="paper",
        steps=1,
        batch_size=2,
        classes="glyph000,glyph001,glyph599",
        out="run",
    )
    terms = json.loads(Path("run/metrics.jsonl").read_text())
    assert {"excitation", "inhibition", "private_kl"} <= terms.keys()
    assert "episodic" not in terms


@pytest.mark.parametrize(
    ("settings", "sizes"),
    [
        ({}, (1200, 423)),
        ({"holdout": "validation"}, (1028, 172)),
        ({"protocol": "lake"}, (964, 659)),
        ({"protocol": "minimal1"}, (136, 659)),
        ({"protocol": "learn2learn"}, (1100, 423)),
    ],
)
def test_omniglot_splits(real_data, settings, sizes):
    real_data("omniglot")
    data = load_data(DataConfig(source="omniglot", validation_share=0, **settings))
    train, test = data.classes_in("train"), data.classes_in(data.held_out)
    assert (len(train), len(test)) == sizes
    assert not set(train) & set(test)
    assert data.examples(data.pick("test", 50)).mean() < 0.2


def test_omniglot_as_unpacked_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("GVAE_DATA", str(tmp_path))
    for folder in ("images_background/Latin", "images_evaluation/Keble"):
        save(block(3, 3, 1, 1), tmp_path / "omniglot" / folder / "character01/1.png")
    assert omniglot.read(DataConfig(), None).classes_in("test") == ("Keble/character01",)


def test_lake_runs_refuse_a_model_that_saw_their_alphabets(gvae, real_data):
    real_data("omniglot")
    (pixels,) = scores(gvae("fewshot", "--pixels", "--protocol", "lake", "--json"), "pixels")
    assert 0.12 < pixels < 0.4
    gvae("train", "--data", "omniglot", "--guide", "none", *TINY, "--opt", "backbone.width=16")
    assert "data.protocol=lake" in gvae("fewshot", "ckpt.safetensors", "--protocol", "lake", code=2).stderr


def test_learn2learn_draws_the_episodes():
    pytest.importorskip("learn2learn")
    pool = episodes.Pool.of(load_data(DataConfig(source="glyphs")))
    drawn = episodes.draw_with_learn2learn(pool, 5, 2, 10, seed=0)
    labels = pool.labels[drawn % len(pool.rows)]
    assert labels.shape == (10, 5, 4)
    assert (labels == labels[..., :1]).all()
    assert all(len(np.unique(episode)) == 20 for episode in drawn)
    assert np.array_equal(drawn, episodes.draw_with_learn2learn(pool, 5, 2, 10, seed=0))


def test_the_learn2learn_protocol_end_to_end(gvae, real_data):
    pytest.importorskip("learn2learn")
    real_data("omniglot")
    result = gvae(
        "fewshot", "--pixels", "--protocol", "learn2learn", "--ways", "5", "--shots", "5", "--episodes", "50", "--json"
    )
    assert 0.5 < scores(result, "pixels")[0] < 0.9


def test_without_learn2learn_it_says_how_to_get_it(gvae, monkeypatch):
    monkeypatch.setitem(sys.modules, "learn2learn", None)
    assert "make learn2learn" in gvae("fewshot", "--protocol", "learn2learn", code=2).stderr
