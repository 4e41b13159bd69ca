import json
import math
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

from gvae_cli.data.load import load_data
from gvae_cli.reproduce import experiment
from gvae_cli.reproduce.jobs import job_for
from gvae_cli.reproduce.report import literal
from gvae_cli.reproduce.study import Study
from gvae_cli.training.loop import Trainer
from helpers import BLOCKS, bars, code_blocks

OWN = """
title = "Blocks"
seeds = 2
measure.name = "probes"
columns = [{ name = "Error", figure = "all_linear" }]
run = { latent_dim = 4, backbone.hidden = 16, train = { steps = 6, batch_size = 8 } }

[[rows]]
name = "Plain | simple"
published = [1.5]

[[rows]]
name = "Guided"
origin = "ours"
run.guide.unsupervised = {}

[[rows]]
name = "Somebody's"
origin = "quoted"
published = [2.5]
"""
BRIEF = ["--steps", 2, "--seeds", 1, "--opt", "train.batch_size=4"]


@pytest.fixture
def own(gvae, blocks):
    def run(*words, text=OWN, code=0):
        Path("own.toml").write_text(text)
        return gvae("reproduce", "own.toml", "--data", blocks, "--device", "cpu", *words, code=code)

    return run


def results(name):
    return json.loads(Path(f"reproduction/{name}.json").read_text())


def test_a_table_shows_measured_and_published_figures_apart(own):
    assert "(1.5)" in own().stdout
    plain, guided, quoted = results("own")["rows"]
    a, b = (run["figures"]["all_linear"] for run in plain["runs"])
    text = Path("reproduction/own.md").read_text(encoding="utf-8")
    assert rf"| Plain \| simple | as published | 2 | {(a + b) / 2:.2f} ± {abs(a - b) / 2**0.5:.2f} | 1.5 |" in text
    assert "| Somebody's | quoted, not run |  |  | 2.5 |" in text
    assert (guided["origin"], [run["seed"] for run in guided["runs"]], quoted["runs"]) == ("ours", [0, 1], [])


def test_finished_runs_are_skipped_and_changed_ones_are_not(own):
    assert own("--seeds", 1).stderr.count("Run ") == 2
    assert own().stderr.count("Run ") == 2
    assert own().stderr.count("Run ") == 0
    assert own("--seeds", 1, "--opt", "guide.unsupervised.weight=2").stderr.count("Run ") == 1
    assert "guide.unsupervised.weight=2" in Path("reproduction/own.md").read_text(encoding="utf-8")


def test_changed_data_is_trained_on_again(gvae, blocks):
    Path("own.toml").write_text(OWN)
    for source in blocks.glob("*/*1.png"):
        (copy := Path("mine", *source.parts[-2:])).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(source.read_bytes())
    gvae("reproduce", "own.toml", "--data", "mine", "--seeds", 1)
    Image.new("L", (16, 16), 200).save(copy)
    assert gvae("reproduce", "own.toml", "--data", "mine", "--seeds", 1).stderr.count("Run ") == 2


def test_a_dry_run_gives_a_time_and_writes_nothing(own):
    lines = json.loads(own("--dry-run", "--json").stdout)["own"]
    assert [(line["runs"], line["finished"], line["seconds"] > 0) for line in lines] == [(2, 0, True)] * 2
    assert not Path("reproduction").exists()


@pytest.mark.parametrize("name", ["table3", "figure7"])
def test_an_interrupted_run_goes_on_to_the_same_result(gvae, blocks, monkeypatch, name):
    words = ["reproduce", name, "--data", blocks, "--steps", 4, "--opt", "train.batch_size=4", "--device", "cpu"]
    if name == "figure7":
        words += ["--opt", "data.classes=tall,wide", "--opt", 'picture.pairs=["tall,wide"]']
    step = Trainer.take_step

    def interrupted(self):
        if self.schedule.step == 1 and Path("reproduction").exists():
            os.kill(os.getpid(), signal.SIGTERM)
        return step(self)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "take_step", interrupted)
        assert "Repeat the command" in gvae(*words, code=128 + signal.SIGTERM).stderr
    gvae(*words)
    gvae(*words, "--out", "whole")
    folder = results(name)["rows"][0]["runs"][0]["folder"]
    broken, whole = (Path(out, folder, "metrics.jsonl").read_text().splitlines() for out in ("reproduction", "whole"))
    assert [json.loads(line)["step"] for line in broken] == [2, 4]
    if name == "figure7":
        assert Path("reproduction/figure7.png").read_bytes() == Path("whole/figure7.png").read_bytes()
    else:
        again = json.loads(Path("whole/table3.json").read_text())
        assert results(name)["rows"][0]["runs"][0]["figures"] == again["rows"][0]["runs"][0]["figures"]
    assert len(whole) == 1


@pytest.mark.parametrize(
    ("words", "text", "message"),
    [
        (["--opt", "train.minutes=1"], OWN, "equal steps"),
        (["--opt", "guide.supervised.weight=1"], OWN, "unsupervised"),
        (["--opt", "seed=3"], OWN, "--seeds"),
        (["--features", "timm:resnet18"], OWN, "measure.features"),
        (["--recipe", "slow"], OWN, "Unknown recipe"),
        ([], OWN.replace("[1.5]", "[1.5, 2]"), "1 published"),
        ([], OWN.replace("seeds", "sedes"), "'seeds'"),
        ([], OWN.replace("origin", "orign"), "'rows.origin'"),
        ([], OWN.replace('"probes"', '"disentanglement"'), "known factors"),
    ],
)
def test_mistakes_are_refused_before_any_training(own, words, text, message):
    assert message in own(*words, text=text, code=2).stderr
    assert not Path("reproduction").exists()


def test_a_misspelt_figure_is_named(own):
    assert "Did you mean 'all_linear'" in own(*BRIEF, text=OWN.replace("all_linear", "all_liner"), code=2).stderr


def test_names(gvae):
    assert "'table1'" in gvae("reproduce", "tabel1", code=2).stderr
    assert list(experiment.find("Figure 9")) == ["figure9-geometry", "figure9-inhibition"]
    listed = json.loads(gvae("reproduce", "--json").stdout)
    assert {f"table{n}" for n in range(1, 7)} | {f"figure{n}" for n in range(2, 9)} <= listed.keys()


def test_text_stays_text_in_markdown():
    assert literal("<b>a|b</b>\n*c*") == r"\<b\>a\|b\</b\> \*c\*"


def stand_ins(name, blocks):
    """Changes that put generated data in the place of an experiment's own."""
    if name in ("table1", "figure3", "sprites"):
        return ["--data", "shapes", "--opt", "data.test_share=0.001"]
    if name == "morpho":
        made = bars(200)
        np.savez("bars.npz", x=made["x"], thickness=made["width"], intensity=made["brightness"], digit=made["tall"])
        return ["--data", "bars.npz"]
    if name == "table5":
        return ["--data", "glyphs", "--opt", "measure.episodes=5", "--opt", "data.test_share=0.04"]
    if name in ("table4", "figure7"):
        for kind, called in zip(BLOCKS, ("automobile", "horse", "truck"), strict=True):
            shutil.copytree(blocks / kind, Path("photos", called))
        return ["--data", "photos"]
    celeba = name in ("figure4", "figure5", "figure6", "figure9-inhibition")
    return ["--data", blocks, "--opt", "data.image_size=28", *(["--opt", "data.attrs=class"] if celeba else [])]


@pytest.mark.parametrize("name", experiment.built_in())
def test_every_experiment_runs(gvae, blocks, name):
    words = stand_ins(name, blocks)
    if name == "table4":
        save_file(timm.create_model("test_convnext").state_dict(), "net.safetensors")
        words += ["--features", "timm:test_convnext", "--weights", "net.safetensors", "--opt", "measure.count=4"]
    if name == "figure6":
        words += ["--opt", "picture.images=2"]
    gvae("reproduce", name, *BRIEF, *words)
    found, rows = experiment.find(name)[name], results(name)["rows"]
    runs = [run for row in rows for run in row["runs"]]
    assert len(rows) == len(found.rows) * len(found.cases)
    assert {run["steps"] for run in runs} - {0} == {2}
    assert Path(f"reproduction/{name}.png").is_file() == bool(found.picture)
    for column in found.columns:
        assert all(math.isfinite(run["figures"][column.figure]) for run in runs)


def budgets(found, recipe, blocks):
    """What each row is really given, once every default is settled."""
    data = {"source": str(blocks), "classes": [], "attrs": []}
    runs = [run for line in found.lines(recipe, 1, {"data": data}) for run in line.runs]
    plans = [job_for(run, load_data, Path("out"), torch.device("cpu")).plan for run in runs]
    return {(plan.steps, plan.config.train.batch_size, plan.config.train.patience) for plan in plans}


@pytest.mark.parametrize("recipe", ["fast", "paper"])
@pytest.mark.parametrize("name", [name for name in experiment.built_in() if name not in ("sprites", "digits")])
def test_every_row_gets_one_budget_and_none_stops_early(blocks, name, recipe):
    ((_, _, patience),) = budgets(experiment.find(name)[name], recipe, blocks)
    assert patience == 0


@pytest.mark.parametrize("name", [name for name in experiment.built_in() if name not in ("sprites", "digits")])
def test_the_paper_recipe_drops_our_short_budgets(name):
    lines = experiment.find(name)[name].lines("paper", None, {})
    assert {run["train"].get("steps") for line in lines for run in line.runs} == {None}


@pytest.mark.parametrize("other", ["train.epochs = 3", "train.batch_size = 7", 'backbone.name = "ali-vae"'])
def test_a_row_with_another_budget_would_be_seen(blocks, other):
    odd = f'[[rows]]\nname = "Odd"\npaper.{other}\n'
    Path("own.toml").write_text(experiment.built_in()["table6"].read_text() + odd)
    assert len(budgets(experiment.read(Path("own.toml")), "paper", blocks)) == 2


@pytest.mark.parametrize("name", experiment.built_in())
def test_the_paper_recipe_leaves_out_our_rows(name):
    found = experiment.find(name)[name]
    kept = {line.row.name for line in found.lines("paper", None, {})}
    assert kept == {row.name for row in found.rows if row.origin != "ours"}


def test_a_published_row_gets_none_of_our_additions(blocks):
    changes = {"data": {"source": str(blocks)}}
    study = Study(experiment.find("figure8")["figure8"], "fast", None, changes, Path("out"), torch.device("cpu"))
    published, ours = (jobs[0].plan.config.guide["unsupervised"] for _, jobs in study.lines[1:])
    assert (published["template"], published["equivariance"], published["anchored"]) == ("linear", 0, 0)
    assert ours["equivariance"] > 0


def test_mnist_stands_in_for_celeba_only_when_that_is_missing(monkeypatch, tmp_path):
    monkeypatch.setenv("GVAE_DATA", str(tmp_path))
    found = experiment.find("figure4")["figure4"]

    def source():
        return next(found.lines("fast", None, {})).runs[0]["data"]["source"]

    assert source() == "mnist"
    assert "in place of CelebA" in found.standing_in({}).label
    (tmp_path / "celeba").mkdir()
    assert (source(), found.standing_in({})) == ("celeba", None)


def test_the_manuals_example(own):
    own(*BRIEF, text=code_blocks("reproduce.md", "toml")[0])
    assert len(results("own")["rows"]) == 2
