"""Tables as data: how they are read, what is learned from them, and how their edits are written back."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import load_workbook
from pyarrow import parquet

from gvae_cli.core import Batch, Step, UserError
from gvae_cli.data.config import DataConfig
from gvae_cli.data.load import load_data
from gvae_cli.data.rewriting import NewCells, rewrite
from gvae_cli.data.tables import read_table
from helpers import TINY, patients, plan_for

FEATURES = ["crp", "fever", "pressure", "height", "rash"]
SAVERS = {
    "t.csv": lambda table, path: table.to_csv(path, index=False),
    "semicolon.csv": lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False, encoding="utf-8-sig"),
    "r.csv": lambda table, path: table.to_csv(path, quoting=csv.QUOTE_NONNUMERIC, na_rep="NA", lineterminator="\r\n"),
    "t.tsv": lambda table, path: table.to_csv(path, sep="\t", index=False),
    "t.xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2),
    "t.parquet": lambda table, path: table.astype({"rash": "category"}).to_parquet(path),
}
NEW = patients(80, seed=1)


def plan(table, **arguments):
    table.to_csv("t.csv", index=False)
    return plan_for("t.csv", **{"attrs": "sick,age"} | arguments)


def names(found):
    return [each.name for each in found.data.preprocess.features]


@pytest.mark.parametrize("name", SAVERS)
def test_every_kind_of_file_gives_the_same_data(name):
    clean = plan(NEW)
    SAVERS[name](NEW, name)
    found = plan_for(name, attrs="sick,age")
    assert (names(found), found.config.backbone.name, found.config.preset) == (FEATURES, "feature-vae", "vectors")
    assert found.data.ids == NEW["patient_id"].tolist()
    assert found.data.fingerprint() == clean.data.fingerprint()
    assert found.data.preprocess == clean.data.preprocess


def test_units_totals_and_notes_are_no_examples(clinic):
    clean, (header, *rows) = plan(NEW), NEW.to_csv(index=False).splitlines()
    lines = [header, ",mg/l,°C,mmHg,m,,,years", *rows, "Mean,26,37,140,1.7,,,50", "Source: our clinic"]
    Path("t.csv").write_text("\n".join(lines), encoding="utf-8")
    assert plan_for("t.csv", attrs="sick,age").data.fingerprint() == clean.data.fingerprint()
    clinic.edit_files("t.csv", {"sick": "yes"}, out="out")
    edited = Path("out/t.csv").read_text(encoding="utf-8").splitlines()
    assert edited[:2] + edited[-2:] == lines[:2] + lines[-2:]


def test_gaps_stay_gaps_and_a_word_has_a_value_of_its_own():
    found = plan(NEW)
    x = found.data.examples(np.arange(80))
    assert np.array_equal(x[:, :5].isnan(), NEW[FEATURES].isna())
    assert (found.spec.gaps, found.spec.words) == (True, ((4, 7),))
    assert np.array_equal(x[:, 6] == 1, NEW["rash"] == "spots")


def test_what_is_no_feature_is_left_out_aloud(said):
    extra = {"visit_date": "2020-01-02", "ward": "A", "notes": [f"note {i}" for i in range(80)], "spare": range(80)}
    table = NEW.assign(**extra)
    table.loc[3, "crp"] = -999
    found = plan(table, options={"data.ignore": "spare"})
    assert names(found) == FEATURES
    assert all(f"'{name}' is no feature" in said() for name in ("visit_date", "ward", "notes"))
    assert "-999.0 in row 5 of 'crp'" in said()
    assert found.data.examples(np.array([3]))[0, 0].isnan()


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda t: t, {"attrs": "sik"}, "Did you mean 'sick'"),
        (lambda t: t.assign(crp=["<5", *t["crp"][1:]]), {}, "row 2, column 'crp': '<5' is not a number"),
        (lambda t: t.assign(file=[f"{i}.png" for i in range(80)]), {}, "names images. Give --data their folder"),
        (lambda t: t[["patient_id", "sick", "age"]], {}, "no column that could be a feature"),
        (lambda t: t, {"crop": 4}, "no size"),
    ],
)
def test_refusals(change, arguments, message):
    with pytest.raises(UserError, match=message):
        plan(change(NEW), **arguments)


def test_a_backbone_that_cannot_mask_gaps_says_so(gvae):
    NEW.to_csv("t.csv", index=False)
    assert "can't mask" in gvae("train", "--data", "t.csv", "--backbone", "mlp-vae", *TINY, code=2).stderr


def test_a_gap_adds_nothing_to_the_loss(clinic):
    backbone, x = clinic.trained.network.backbone, torch.tensor([[[0.2, 0.9, 0.5, 0.5, 1, 0, 0]]])

    def loss(*hidden):
        gappy = x.index_fill(2, torch.tensor(hidden, dtype=torch.long), torch.nan)
        return float(backbone.losses(Step(Batch(gappy), None, torch.zeros(1, 10)))["reconstruction"])

    assert loss(*range(7)) == 0
    assert loss(0, 1) + loss(2, 3, 4, 5, 6) == pytest.approx(loss(), abs=1e-4)


def test_columns_are_found_by_name_and_checked(clinic, said):
    shuffled = NEW[NEW.columns[::-1]].rename(columns=str.upper)
    assert torch.equal(clinic.encode(shuffled), clinic.encode(NEW))
    assert torch.equal(clinic.encode(NEW.assign(rash="purple")), clinic.encode(NEW.assign(rash=None)))
    assert "Training had no purple" in said()
    with pytest.raises(UserError, match="lacks 1 column that the model needs: fever"):
        clinic.encode(NEW.drop(columns="fever"))
    with pytest.raises(UserError, match=r"'height'.*other units"):
        clinic.encode(NEW.assign(height=100 * NEW["height"]))
    with pytest.raises(UserError, match=r"'pressure'.*other units"):
        clinic.encode(NEW.assign(pressure=NEW["pressure"] / 7.5))


def test_an_edit_changes_what_goes_with_the_dial_and_keeps_the_rest(clinic):
    well = NEW[NEW["sick"] == "no"]
    edited = clinic.edit(well, sick="yes")
    change = (edited[FEATURES[:4]] - well[FEATURES[:4]]).median()
    assert change["crp"] == pytest.approx(12, abs=5)
    assert change["fever"] == pytest.approx(1.5, abs=0.6)
    assert (edited["height"] - well["height"]).abs().median() < 0.03
    assert (edited["rash"].dropna() == "spots").mean() > 0.7
    assert edited.isna().equals(well.isna())
    assert edited.dtypes.equals(well.dtypes)
    assert set(edited["sick"]) == {"yes"}
    assert edited[["patient_id", "age"]].equals(well[["patient_id", "age"]])


@pytest.mark.parametrize("name", SAVERS)
def test_a_table_is_written_back_as_it_was_saved(gvae, clinic, name):
    SAVERS[name](NEW, name)
    gvae("edit", clinic.path, name, "--set", "sick=yes", "--keep", "fever", "--out", "out")
    before, after = read_table(Path(name)), read_table(Path("out", name))
    assert after.delimiter == before.delimiter
    assert after.cells[["patient_id", "fever", "age"]].equals(before.cells[["patient_id", "fever", "age"]])
    wanted = clinic.edit(NEW, sick="yes", keep="fever")
    assert np.allclose(after.numbers("crp"), wanted["crp"], equal_nan=True)
    assert not np.allclose(wanted["crp"], NEW["crp"], equal_nan=True)
    assert set(after.cells["sick"]) == {"yes"}
    assert (pd.read_csv("out/edits.csv")["sick_after"]).mean() > 0.9
    if name.endswith("sv"):
        old, new = (path.read_bytes() for path in (Path(name), Path("out", name)))
        assert [old.count(mark) for mark in (b'"', b"\r", b"\xef\xbb", b"NA", b",", b".")] == [
            new.count(mark) for mark in (b'"', b"\r", b"\xef\xbb", b"NA", b",", b".")
        ]
    elif name.endswith("xlsx"):
        assert all(cell.data_type == "n" for cell in load_workbook(f"out/{name}").active["D"][3:])
    else:
        assert pd.read_parquet(f"out/{name}").dtypes.equals(pd.read_parquet(name).dtypes)


def test_an_edit_starts_from_the_rows_own_label(clinic):
    assert clinic.edit(NEW, NEW[["age", "sick"]]).equals(NEW)
    mislabelled = NEW[NEW["sick"] == "yes"].assign(sick="no")
    assert (clinic.edit(mislabelled, sick="yes")["crp"] - mislabelled["crp"]).median() > 3
    assert clinic.edit(mislabelled.drop(columns="sick"), sick="yes")["crp"].sub(mislabelled["crp"]).median() == 0


def test_whole_numbers_widen_for_a_fraction(clinic):
    NEW.astype({"age": "Int64"}).to_parquet("t.parquet")
    clinic.edit_files("t.parquet", {"age": "+=2.5"}, out="out")
    assert pd.read_parquet("out/t.parquet")["age"].tolist() == (NEW["age"] + 2.5).tolist()
    assert pd.read_csv("out/edits.csv")["file"][1] == "t.parquet[P1-001]"


def test_samples_scatter_as_the_data_does(clinic):
    assert clinic.sample(500)["height"].std() == pytest.approx(0.1, abs=0.02)


def test_parquet_keeps_types_that_pandas_lacks(clinic):
    table = pa.Table.from_pandas(NEW.assign(pressure=NEW["pressure"].mask(NEW.index == 3))).replace_schema_metadata()
    for name, kind in {"pressure": pa.int16(), "crp": pa.decimal128(5, 1)}.items():
        table = table.set_column(table.column_names.index(name), name, table[name].cast(kind))
    parquet.write_table(table, "t.parquet")
    clinic.edit_files("t.parquet", {"sick": "yes", "age": "+=10"}, out="out")
    assert (edited := parquet.read_table("out/t.parquet")).schema == table.schema
    assert edited["pressure"] != table["pressure"]
    assert edited["crp"] != table["crp"]


@given(st.lists(st.floats(-300, 300), min_size=1, max_size=3))
def test_a_table_reads_later_as_it_did_in_training(tmp_path_factory, odd):
    NEW.assign(crp=[*odd, *NEW["crp"][len(odd) :]]).to_csv(path := tmp_path_factory.mktemp("t") / "t.csv", index=False)
    data = load_data(config := DataConfig(source=str(path), attrs="sick"))
    assert np.array_equal(load_data(config, data.preprocess).hashes, data.hashes)


def test_units_stay_in_their_cells():
    Path("t.csv").write_text("Weights\nid;weight;price\na;40,5 kg;$3\nb;;$4\n")
    cells = {"weight": NewCells(pd.Series({3: 42.0}), 1), "price": NewCells(pd.Series({4: 12.0}), 0)}
    rewrite(read_table(Path("t.csv")), cells, Path("o.csv"))
    assert Path("o.csv").read_text() == "Weights\nid;weight;price\na;42,0 kg;$3\nb;;$12\n"


@given(st.lists(st.text('ab",;\n =', max_size=5), min_size=3, max_size=6), st.sampled_from(",;\t"), st.integers(0, 2))
def test_only_the_cell_that_changes_is_touched(tmp_path_factory, notes, delimiter, row):
    rows = [["id", "note", "word"], *([f"r{at}", note, "old"] for at, note in enumerate(notes))]
    csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows(rows)
    (path := tmp_path_factory.mktemp("table") / "t.csv").write_bytes(text.getvalue().encode())
    rewrite(read_table(path), {"word": NewCells(pd.Series({row + 2: '=a"b'}))}, out := path.with_name("o.csv"))
    rows[row + 1][2] = "'=a\"b"
    assert list(csv.reader(io.StringIO(out.read_bytes().decode()), delimiter=delimiter)) == rows


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--set", "crp=3"], "'crp' is a feature, and not a dial"),
        (["--set", "sick=yes", "--keep", "fevr"], "Did you mean 'fever'"),
        (["--set", "sick=yes", "--keep", "sick"], "both set and kept"),
    ],
)
def test_edits_that_make_no_sense(gvae, clinic, words, message):
    NEW.to_csv("t.csv", index=False)
    assert message in gvae("edit", clinic.path, "t.csv", *words, code=2).stderr


def test_the_other_commands_keep_the_features_names(gvae, clinic):
    gvae("sample", clinic.path, "--set", "sick=yes", "--out", "s.csv")
    assert list(drawn := pd.read_csv("s.csv")) == FEATURES
    assert drawn["fever"].mean() > 37.6
    gvae("traverse", clinic.path, "--dim", "age", "--steps", 2, "--out", "t.gif")
    gvae("eval", clinic.path, "--metrics", "audit", "--report", "r.html")
    assert "<td>pressure</td>" in Path("r.html").read_text()


def test_a_training_row_is_known_in_another_table(gvae, clinic):
    pd.concat([patients(400)[:60], NEW]).to_excel("mixed.xlsx", index=False)
    found = clinic.evaluate("mixed.xlsx", metrics="elbo")
    assert 45 < found["left_out"] <= 60
    assert found["held_out"]["dials"]["sick"]["accuracy"] > 0.85
