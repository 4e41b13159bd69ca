"""gvae replaces only what it wrote, and a checkpoint holds only the names that its dials need."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from gvae_cli import api
from gvae_cli.data.config import DataConfig
from gvae_cli.data.load import load_data
from gvae_cli.render import plots, text
from gvae_cli.storage import checkpoint
from gvae_cli.storage.header import read_metadata
from helpers import TINY, save

IMAGES = np.random.default_rng(0).integers(0, 256, (60, 8, 8), np.uint8)
PEOPLE = [f"ingeborg{i}" for i in range(10)]
QUICK = [*TINY, "--preset", "none"]
EXPERIMENT = (
    'title = "t"\npicture.name = "latents"\n[run]\npreset = "none"\ndata.source = "people"\n[[rows]]\nname = "VAE"\n'
)


@pytest.fixture(autouse=True)
def people(in_empty_folder):
    names = [f"{PEOPLE[i // 6]}/{i}.png" for i in range(60)]
    for name, image in zip(names, IMAGES, strict=True):
        save(image, Path("people", name))
    columns = {"who": np.repeat(PEOPLE, 6), "hat": [0, 1] * 30, "ward": ["north", "south", "leprosy"] * 20}
    pd.DataFrame({"file": names} | columns).to_csv("t.csv", index=False)


@pytest.fixture
def run(people):
    return api.train("people", labels="t.csv", attrs="hat", steps=1, batch_size=4, preset="none", out="run")


FIRST = "people/ingeborg0/0.png"
COMMANDS = {
    "o.png": ["traverse", "run", "--out", "o.png"],
    "samples.png": ["sample", "run"],
    "o.npy": ["sample", "run", "--out", "o.npy"],
    "many/00001.png": ["sample", "run", "-n", "3", "--out", "many"],
    "interpolation.png": ["interpolate", "run", FIRST, FIRST],
    "latents.csv": ["encode", "run"],
    "edited/0.png": ["edit", "run", FIRST, "--set", "z5=1"],
    "edited/edits.csv": ["edit", "run", FIRST, "--set", "z5=1"],
    "r.html": ["eval", "run", "--metrics", "elbo", "--report", "r.html"],
    "predictions.csv": ["fewshot", "run", "--support", "people", "--query", "people"],
    "reproduction/e.md": ["reproduce", "e.toml", "--steps", "1"],
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_replaces_its_own_file_and_no_other(gvae, run, name):
    Path("e.toml").write_text(EXPERIMENT)
    for _ in range(2):
        gvae(*COMMANDS[name])
    (path := Path(name)).write_bytes(mine := path.read_bytes() + b"my notes\n")
    assert "--force" in gvae(*COMMANDS[name], code=2).stderr
    assert path.read_bytes() == mine
    gvae(*COMMANDS[name], "--force")
    assert path.read_bytes() != mine


def test_export_keeps_to_the_rule(gvae, run):
    Path("onnx").mkdir()
    Path("onnx/decoder.onnx").write_text("mine")
    assert "--force" in gvae("export", "run", code=2).stderr
    assert [path.name for path in Path("onnx").iterdir()] == ["decoder.onnx"]


def test_an_input_is_never_replaced(gvae, run, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    np.savez("x.npz", x=IMAGES)
    Path("link").symlink_to("people")
    before = {path: path.read_bytes() for path in (Path(FIRST), Path("t.csv"), Path("x.npz"))}
    for command in (
        ["traverse", "run", "--out", FIRST],
        ["sample", "run", "--out", "link/ingeborg0/0.png"],
        ["interpolate", "run", "people/ingeborg0/1.png", "people/ingeborg0/2.png", "--out", FIRST],
        ["encode", "run", "--out", "t.csv"],
        ["encode", "run", "--data", "~/x.npz", "--out", "x.npz"],
        ["encode", "run", "--data", "x.npz", "--out=~/x.npz"],
        ["fewshot", "run", "--support", "people", "--query", "people", "--out", "t.csv"],
    ):
        assert "one of the inputs" in gvae(*command, "--force", code=2).stderr
    with pytest.raises(api.UserError, match="one of the inputs"):
        run.traverse(out=FIRST, force=True)
    assert {path: path.read_bytes() for path in before} == before


def test_the_table_of_edits_follows_its_folder(gvae, run):
    for number, value in ((0, 1), (1, 1), (0, 2)):
        gvae("edit", "run", f"people/ingeborg0/{number}.png", "--set", f"z5={value}")
    assert pd.read_csv("edited/edits.csv")["file"].tolist() == ["1.png", "0.png"]


def test_gvaes_own_pictures_are_no_examples(gvae, monkeypatch):
    monkeypatch.chdir("people")
    gvae("train", "--data", ".", *QUICK)
    gvae("traverse", "ckpt.safetensors", "--out", "dial.gif")
    gvae("sample", "ckpt.safetensors", "--out", "drawn")
    data = load_data(DataConfig(source="."))
    assert (len(data.store), list(data.columns["class"].classes)) == (60, PEOPLE)
    assert "Held out" in gvae("eval", "ckpt.safetensors", "--metrics", "elbo").stdout
    assert len(load_data(DataConfig(source="drawn")).store) == 32


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ("--guide none", []),
        ("--guide none --group class --classes ingeborg1,ingeborg2,ingeborg3", []),
        ("--labels t.csv --guide unsupervised --type ward=categorical", []),
        ("--labels t.csv --group who --attrs hat", ["hat"]),
        ("--labels t.csv --group who", ["hat", "ward", "leprosy"]),
        ("--backbone neural-statistician --guide supervised", []),
        ("--guide supervised", ["ingeborg"]),
    ],
)
def test_a_checkpoint_holds_only_its_dials_names(gvae, flags, kept):
    gvae("train", "--data", "people", *flags.split(), *QUICK, "--out", "run")
    header = read_metadata(Path("run/ckpt.safetensors"))
    assert [name for name in ("ingeborg", "people", "t.csv", "hat", "ward", "leprosy") if name in header] == kept
    assert "Held out" in gvae("eval", "run", "--metrics", "elbo").stdout
    assert api.load(shutil.copy("run/ckpt.safetensors", "alone.safetensors")).encode(FIRST).isfinite().all()


def test_a_run_killed_in_its_first_save_starts_again(gvae, monkeypatch):
    write = checkpoint.write

    def killed(path, *rest):
        if path.name == "resume.safetensors":
            raise KeyboardInterrupt
        write(path, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint, "write", killed)
        api.train("people", steps=1, batch_size=4, preset="none", out="run")
    assert "Leave out --resume to start a run." in gvae("train", "--resume", "--out", "run", code=2).stderr
    gvae("train", "--data", "people", *QUICK, "--out", "run")
    Path("run/resume.safetensors").unlink()
    assert "--resume" not in gvae("train", "--data", "people", *QUICK, "--out", "run", code=2).stderr


def test_a_damaged_classifier_is_trained_again(gvae, run, monkeypatch, tmp_path):
    monkeypatch.setenv("GVAE_CACHE", str(tmp_path / "cache"))
    before = gvae("eval", "run", "--metrics", "audit", "--json").stdout
    (path,) = Path("cache/classifiers").glob("*.safetensors")
    path.write_bytes(path.read_bytes()[:-50_000] + bytes(50_000))
    assert gvae("eval", "run", "--metrics", "audit", "--json").stdout == before


def test_a_value_too_large_to_draw_is_refused(gvae, run):
    assert "far outside" in gvae("sample", "run", "--set", "z5=1e39", code=2).stderr
    with pytest.raises(api.UserError, match="finite"):
        run.decode(torch.full((len(run.names),), torch.inf))


def test_weights_that_are_cut_short_are_named(gvae):
    torch.save({"w": torch.zeros(100_000)}, path := Path("w.pth"))
    path.write_bytes(path.read_bytes()[:30_000])
    assert "w.pth is cut short" in gvae("fid", "people", "people", "--weights", path, code=2).stderr


def test_the_usual_font_has_every_letter_that_is_taken_on_trust():
    shown = text.legible("".join(map(chr, range(256))))
    assert text.is_latin(shown) and set(map(ord, shown)) <= text.letters_in(text.usual_font())


@pytest.mark.parametrize("name", ["Größe", "кошка", "猫", "a\x1b[31mb", "\U000f0001"])
def test_every_letter_of_a_name_is_drawn_or_spelled_out(name):
    shown = text.legible(name)
    assert set(map(ord, shown)) <= text.letters_in(text.font_file(shown))
    assert shown == name or "<U+" in shown or "\\x1b" in shown
    assert shown == name or name not in ("Größe", "кошка")
    with warnings.catch_warnings(action="error"):
        assert isinstance(plots.heat_map({"shares": [[1]], "factors": [name], "latents": [name]}), Image.Image)
        assert isinstance(plots.response_curves({"z": [0, 1], name: [0, 1]}), Image.Image)
