"""gvae eval and gvae interpolate, on a model whose dial works."""

import json
from pathlib import Path

import numpy as np
import torch

from gvae_cli import api
from gvae_cli.api.inputs import as_input
from gvae_cli.evaluation.classifier import AttributeClassifier
from gvae_cli.render.traversal import interpolation
from helpers import TINY, block, kind_of_block, save


def test_the_audit_tells_a_working_dial_from_an_untrained_one(gvae, guided, blocks, monkeypatch):
    result = json.loads(gvae("eval", guided.path, "--json", "--report", "report.html").stdout)
    dial = result["audit"]["dials"]["class"]
    assert result["audit"]["judge"]["class"]["real"]["accuracy"] > 0.95
    assert dial["flipped"] > 0.7
    assert dial["leakage"]["chance"] == 1 / 3
    assert dial["curves"]["z2 class_tall"][-1] > dial["curves"]["z2 class_tall"][0] + 0.5
    assert result["probes"]["errors"]["guided"]["linear"] < 0.05
    assert "no known factors" in result["skipped"]["mig"]
    page = Path("report.html").read_text()
    assert f"{dial['flipped']:.1%}" in page
    assert 'src="http' not in page
    assert page.count("no known factors") == 1

    monkeypatch.setattr(AttributeClassifier, "train", None)  # It is cached by now.
    gvae("train", "--data", blocks, "--guide", "supervised", *TINY, "--out", "raw")
    assert (
        json.loads(gvae("eval", "raw", "--metrics", "audit", "--json").stdout)["audit"]["dials"]["class"]["flipped"]
        < 0.6
    )


def test_a_grid_of_factors_gets_every_metric_with_its_variant(gvae):
    gvae("train", "--image-size", "16", *TINY, "--objective", "ae", "--opt", "data.test_share=0.0006")
    output = gvae("eval", "ckpt.safetensors", "--metrics", "disentanglement,elbo").stdout
    assert all(
        name in output for name in ("Z-Diff (", "Factor score (", "SAP (continuous", "SAP (discrete", "MIG (", "DCI")
    )
    assert "ELBO" not in output


def test_the_report_keeps_names_as_text(gvae):
    for name in ("<script>alert(1)", "$\\frac$"):
        for i in range(4):
            save(block(3, len(name) // 3, i, i), Path("odd") / name / f"{i}.png")
    Path("labels.csv").write_text(
        "file,<b>bold\n"
        + "".join(f"$\\frac$/{i}.png,{i % 2}\n" for i in range(4)).replace("$\\frac$", "<script>alert(1)")
    )
    gvae("train", "--data", "odd", "--labels", "labels.csv", "--attrs", "class,<b>bold", *TINY)
    gvae("eval", "ckpt.safetensors", "--metrics", "elbo", "--report", "report.html")
    page = Path("report.html").read_text()
    assert "&lt;b&gt;bold" in page
    assert "<b>" not in page


def test_interpolation_moves_only_the_part_asked_for(gvae, guided, blocks):
    ends = [blocks / "tall/tall0.png", blocks / "wide/wide0.png"]
    panels = interpolation(guided.trained, as_input(ends, guided.preprocess), ["all", "guided", "rest"], 3)
    rows = torch.stack([panel.images[0] for panel in panels])
    assert list(kind_of_block(rows[:, -2])) == ["wide", "wide", "tall"]
    assert np.allclose(rows[:, 1], guided.decode(guided.encode(ends[0])), atol=1e-4)
    gvae("interpolate", guided.path, *ends, "--part", "guided", "--out", "way.gif")
    assert Path("way.gif").exists()


def test_erasure_leaves_reconstructions_as_they_were(guided, blocks):
    x = as_input(sorted(blocks.glob("*/*1.png")), guided.preprocess)
    model = api.load(guided.path, "cpu").trained.network
    inner = model.backbone.encode(x[:, None]).mean
    assert not torch.allclose(model.encode(x).mean, inner, atol=0.01)
    assert (model.decode(model.encode(x).mean) - model.backbone.decode(model.shown(inner))).abs().mean() < 2e-3
