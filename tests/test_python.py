"""Data from memory, and results that show themselves."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import TensorDataset

from gvae_cli import api
from gvae_cli.api.datasets import data_for
from helpers import bars, patients

BARS, BRIEF = bars(60), {"steps": 1, "batch_size": 4}
X = (255 * BARS["x"]).astype(np.uint8)
KIND = np.where(BARS["tall"], "tall", "short")


class Pictures(torch.utils.data.Dataset):
    """As torchvision's are."""

    classes = ("short", "tall")

    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        return Image.fromarray(X[index]), int(BARS["tall"][index])


@pytest.mark.parametrize(
    ("data", "labels", "name", "values"),
    [
        (X, {"kind": KIND.tolist()}, "kind", KIND),
        (torch.tensor(X)[:, None] / 255, {"kind": torch.tensor(BARS["tall"]).bool()}, "kind", BARS["tall"] > 0),
        (X, pd.DataFrame({"kind": KIND}, np.arange(60)[::-1]), "kind", KIND),
        (list(X), pd.Series(KIND, name="kind", dtype="category"), "kind", KIND),
        (TensorDataset(torch.tensor(X), torch.tensor(BARS["tall"]).long()), None, "label", BARS["tall"]),
        ([{"pixels": x, "kind": kind} for x, kind in zip(X, KIND, strict=True)], None, "kind", KIND),
        (Pictures(), None, "class", KIND),
    ],
)
def test_train_takes_what_is_in_memory(data, labels, name, values):
    model = api.train(data, labels=labels, out="run", **BRIEF)
    shutil.move("run", "moved")
    found = data_for(api.load("moved").trained)
    assert torch.allclose(found.examples(np.arange(60))[:, 0], torch.tensor(X) / 255)
    assert found.columns[name].values.tolist() == BARS["tall"].tolist()
    assert set(model.predict(X)[name]) <= set(values)


def test_labels_go_with_a_dataframe_by_index_and_with_a_folder_by_name(blocks):
    table = patients(60).set_index("patient_id")
    model = api.train(table.drop(columns=["sick", "age"]), table[["age"]][::-1], **BRIEF)
    assert data_for(model.trained).columns["age"].values.tolist() == table["age"].tolist()
    assert model.predict(table[::-1]).index.equals(table.index[::-1])
    sizes = pd.Series({f"tall/tall{number}.png": number / 7 for number in range(100)}, name="size")[::-1]
    found = data_for(api.train(blocks, sizes, attrs="size", **BRIEF).trained)
    assert found.columns["size"].values[found.ids.index("tall/tall14.png")] == 2


@pytest.mark.parametrize(
    ("data", "labels", "message"),
    [
        (X, {"kind": KIND[:5]}, "5 labels of 'kind' for 60 examples"),
        (X, {"a": pd.Series(KIND), "b": pd.Series(KIND)[::-1]}, "by their index or in their order"),
        (patients(60).sort_values("crp"), patients(60)["age"], "by their index or in their order"),
        (patients(60), patients(60)["age"][::-1], "by their index or in their order"),
        (patients(60)[5:], patients(60)["age"][:50], "another index"),
        ([X[0], X[0, :8]], None, "all arrays of one shape"),
        (7, None, "is a int"),
        (X, {"dose": ["low", *np.linspace(0, 1, 59)]}, "^labels.parquet, row 0, column 'dose': 'low' is not a number"),
    ],
)
def test_mistakes_are_named_without_printing_the_data(data, labels, message):
    with pytest.raises(api.UserError, match=message) as error:
        api.train(data, labels, **BRIEF)
    assert len(str(error.value)) < 200
    assert not Path("runs").exists()


def test_minus_one_is_no_class_of_a_dataset():
    class Partly(Pictures):
        def __getitem__(self, index):
            return X[index], int(BARS["tall"][index]) if index < 30 else -1

    assert np.isnan(data_for(api.train(Partly(), **BRIEF).trained).columns["class"].values).sum() == 30


def test_an_index_is_no_feature_and_names_the_rows():
    table = patients(60).drop(columns="patient_id").set_axis(pd.Index(np.arange(60) ** 2, name="record"))
    model = api.train(table.rename(columns={"rash": "self"}), attrs="sick,age", **BRIEF)
    assert [each.name for each in model.preprocess.features] == ["crp", "fever", "pressure", "height", "self"]
    held = model.predict(table.rename(columns={"rash": "self"}), split="test")
    assert held["id"].astype(int).tolist() == held.index.tolist() != []


def test_evaluate_is_the_command(gvae, guided):
    found = guided.evaluate(metrics="elbo")
    assert json.loads(json.dumps(found)) == json.loads(gvae("eval", guided.path, "--metrics", "elbo", "--json").stdout)
    assert "class: accuracy" in repr(found)


def test_fewshot_is_the_command(gvae):
    words = ("--data", "glyphs", "--pixels", "--ways", 5, "--shots", 1, "--episodes", 10, "--json")
    found = api.fewshot(data="glyphs", pixels=True, ways=5, shots=[1], episodes=10)
    assert found == json.loads(gvae("fewshot", *words).stdout)
    assert "5-way 1-shot" in repr(found)


def test_a_model_shows_itself_and_users_text_stays_text():
    model = api.train(X, {"<b>kind": np.char.add(KIND, "\x1b[2J")}, **BRIEF)
    assert "z1  <b>kind  short\\x1b[2J, tall" in repr(model)
    assert "Dial &lt;b&gt;kind" in model._repr_html_()
    assert "<b>kind" not in model._repr_html_()


def test_guidance_takes_words_and_names_its_dials():
    x, torch_labels = torch.tensor(BARS["x"])[:, None], torch.tensor(BARS["tall"])

    def loss(labels):
        torch.manual_seed(0)
        guide, z = api.Guidance("supervised", x, 4, labels={"kind": labels}), torch.randn(60, 4)
        return guide, guide(x, z, z, z, {"kind": labels})

    guide, from_words = loss([None, *KIND[1:]])
    assert guide.dials["kind"].classes == ("short", "tall")
    assert from_words == loss(torch_labels.index_fill(0, torch.tensor(0), torch.nan))[1]


def test_the_notebook_runs(monkeypatch):
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    notebook = nbformat.read(Path(__file__).parents[1] / "docs/wine.ipynb", 4)
    nbclient.NotebookClient(notebook, timeout=300).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert "Training 100%" in "".join(output.get("text", "") for output in outputs)
    shown = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert all(words in shown for words in ("Dial cultivar", "Settings that differ", "cultivar_prob_Barbera"))
    before, after = (pd.read_csv(path, sep=";", decimal=",") for path in ("wine.csv", "edited/wine.csv"))
    assert after["alcohol"].equals(before["alcohol"])
    assert after.isna().equals(before.isna())
    was, barbera = (before["cultivar"] == name for name in ("Barolo", "Barbera"))
    assert after["flavanoids"][was].median() == pytest.approx(before["flavanoids"][barbera].median(), abs=0.7)
