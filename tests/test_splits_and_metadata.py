"""`--split-column`, and tables that lie in the folder."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gvae_cli import api
from gvae_cli.core import UserError
from helpers import TINY, patients, plan_for, save

SITES = patients(90).assign(site=["Oslo", "Lund", "Turku"] * 30)


def write_folder(folder, count, name="metadata.csv", seed=0, **columns):
    random, rows = np.random.default_rng(seed), []
    for number in range(count):
        save((random.integers(0, 100, (8, 8)) + 150 * (number % 2)).astype(np.uint8), Path(folder, f"{number}.png"))
        rows.append({"file_name": f"{number}.png"} | {key: own(number + seed) for key, own in columns.items()})
    table = pd.DataFrame(rows[::-1])
    Path(folder, name).write_text(
        table.to_csv(index=False) if name.endswith("csv") else table.to_json(orient="records", lines=True)
    )


def test_a_site_is_held_out_and_is_no_feature(gvae):
    SITES.to_csv("t.csv", index=False)
    gvae("train", "--data", "t.csv", "--attrs", "sick", "--split-column", "site=lund", *TINY, "--out", "run")
    model = api.load("run")
    assert model.predict(split="test")["id"].tolist() == SITES["patient_id"][1::3].tolist()
    assert "site" not in [each.name for each in model.preprocess.features]
    assert "lund" not in model.trained.header.model_dump_json().lower()


def test_a_published_split_may_have_any_heading():
    write_folder(
        "d", 30, "t.csv", odd=lambda i: i % 2, fold=lambda i: ["train", "train", "test"][i % 3], part=lambda i: i // 10
    )
    for column, first in (("fold", [2, 5]), ("part=2", [20, 21])):
        found = plan_for("d", labels="d/t.csv", attrs="odd", split_column=column)
        assert found.data.splits["test"][:2].tolist() == first


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("site", "holds Lund, Oslo, Turku.*--split-column site=Turku"),
        ("site=Lunt", "Did you mean 'Lund'"),
        ("sit", "'site'"),
    ],
)
def test_a_split_that_is_unclear_is_refused(column, message):
    SITES.to_csv("t.csv", index=False)
    with pytest.raises(UserError, match=message):
        plan_for("t.csv", attrs="sick", split_column=column)


@pytest.mark.parametrize("name", ["metadata.csv", "metadata.jsonl"])
def test_metadata_is_found_in_each_split_and_names_its_own_files(name, said):
    write_folder("d/train", 20, name, odd=lambda i: i % 2)
    write_folder("d/test", 6, name, seed=1, odd=lambda i: i % 2)
    found = plan_for("d")
    assert list(found.config.guide) == ["supervised"]
    assert found.data.columns["odd"].values.tolist() == [1, 0] * 3 + [0, 1] * 10
    assert found.data.splits["test"].tolist() == list(range(6))
    assert "Passing over" not in said()


def test_it_is_found_in_later_data_too(gvae):
    write_folder("d", 40, odd=lambda i: i % 2)
    write_folder("new", 20, seed=2, odd=lambda i: i % 2)
    gvae("train", "--data", "d", *TINY, "--out", "run")
    assert (
        "odd"
        in json.loads(gvae("eval", "run", "--data", "new", "--metrics", "elbo", "--json").stdout)["held_out"]["dials"]
    )


def test_captions_alone_give_no_dial_and_metadata_can_be_turned_down():
    write_folder("captions", 30, text=lambda i: f"a picture of {i} cats")
    write_folder("d", 30, odd=lambda i: i % 2)
    for found in (plan_for("captions"), plan_for("d", options={"data.labels": []})):
        assert (list(found.config.guide), found.spec.attributes) == (["unsupervised"], ())
