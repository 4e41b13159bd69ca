"""The baselines outside the engine really learn."""

from pathlib import Path

import torch

from gvae_cli.api.request import DEFAULT_PARTS
from gvae_cli.config.settings import merged
from gvae_cli.data.load import load_data
from gvae_cli.reproduce.jobs import job_for
from gvae_cli.reproduce.measures import FewShot
from helpers import block, history, save

CPU = torch.device("cpu")


def trained(**settings):
    job = job_for(merged(DEFAULT_PARTS, {"guide": {}}, settings), load_data, Path("out"), CPU)
    if job.steps:
        job.train(lambda _: None)
    return job.subject(), job.plan.data


def test_ac_gan_draws_the_class_that_it_is_asked_for():
    for i in range(20):
        save(block(16, 8, 0, 0), Path(f"halves/left/{i}.png"))
        save(block(16, 8, 0, 8), Path(f"halves/right/{i}.png"))
    gan, _ = trained(
        baseline={"name": "ac-gan", "width": 0.25},
        data={"source": "halves", "image_size": 32},
        train={"steps": 250, "batch_size": 16},
        latent_dim=4,
    )
    label = torch.arange(20) % 2
    images = gan.decode(gan.latents(label))
    assert torch.equal((images[..., 16:].mean((1, 2, 3)) > images[..., :16].mean((1, 2, 3))).long(), label)


def test_the_classifier_learns_its_classes_and_beats_pixels_on_new_ones():
    def accuracy(**baseline):
        classes = [f"glyph{i:03d}" for i in (*range(10), *range(580, 600))]
        shared = {"backbone": {"name": "neural-statistician"}, "data": {"source": "glyphs", "classes": classes}}
        model, data = trained(baseline=baseline, train={"steps": 150, "batch_size": 32}, **shared)
        return FewShot(ways=(20,), shots=(1,), episodes=50)(model, data, CPU)["20_way_1_shot"]

    # The network's random features already beat pixels by about 30 points.
    assert accuracy(name="classifier", width=0.5) > accuracy(name="pixels") + 35
    first, *_, last = history(*Path("out/runs").glob("classifier-*"))
    assert last["classification"] < first["classification"] / 2


def test_pca_draws_have_the_datas_mean_and_most_of_its_variance(blocks):
    pca, data = trained(baseline={"name": "pca"}, data={"source": str(blocks)}, latent_dim=40)
    torch.manual_seed(0)
    drawn, real = pca.sketch(torch.randn(4000, 40)), data.examples(data.splits["train"])
    assert torch.allclose(drawn.mean(0), real.mean(0), atol=0.05)
    assert 0.85 < drawn.var(0).sum() / real.var(0).sum() < 1.05
