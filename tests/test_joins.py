"""A join is certain or refused, a column gets the kind that it means, and whatever is left out is counted."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gvae_cli import api
from gvae_cli.api.datasets import data_for, say_what_is_scored
from gvae_cli.core import UserError
from gvae_cli.data.config import DataConfig
from gvae_cli.data.load import describe, load_data
from helpers import save

N = 24
IMAGES = np.random.default_rng(0).integers(0, 256, (2 * N, 8, 8), np.uint8)
HAT = [i % 3 == 0 for i in range(N)]
TRUTH = [str(each).lower() for each in HAT]


def files(pattern="{}.png", images=IMAGES[:N]):
    """Their names, below d/."""
    return [
        save(image, Path("d", pattern.format(i, i // 2))).relative_to("d").as_posix() for i, image in enumerate(images)
    ]


def table(path="t.csv", **columns):
    pd.DataFrame(columns).to_csv(path, index=False)


def load(source="d", labels="t.csv", **settings):
    return load_data(DataConfig(source=source, labels=labels, **settings))


@pytest.mark.parametrize("serial", ["ID", "scan_order", "image"])
def test_two_columns_that_could_name_the_files(serial):
    files()
    table(**{serial: range(N)}, sample=range(N)[::-1], hat=HAT[::-1])
    with pytest.raises(UserError, match=f"any of {serial}, sample could name"):
        load()
    assert load(key="sample").columns["hat"].names() == TRUTH


def test_numbers_that_count_from_one_beside_files_that_count_from_zero():
    files()
    table(id=range(1, N + 1), hat=HAT)
    with pytest.raises(UserError, match="counts from 0 and the other from 1"):
        load()


@pytest.mark.parametrize(("own", "other"), [("train", "val"), ("siteA/scans", "siteB/scans"), ("a", "b")])
def test_rows_for_another_folder_label_nothing(own, other, said):
    ours, theirs = files(own + "/{}.png"), files(other + "/{}.png", IMAGES[N:])
    pd.DataFrame({"file": theirs, "hat": HAT}).to_csv("d/t.csv")
    with pytest.raises(UserError, match="name other files"):
        load(f"d/{own}", "d/t.csv")
    table("d/t.csv", file=theirs + ours, hat=[True] * N + HAT)
    assert load(f"d/{own}", "d/t.csv").columns["hat"].names() == TRUTH
    assert "24 rows" in said()


def test_a_moved_folder_keeps_its_labels():
    table(file=[f"d/{name}" for name in files("scan{}.png")], hat=HAT)
    assert load(shutil.copytree("d", "copy")).columns["hat"].names() == TRUTH


def test_numbers_alone_do_not_join_another_folders_rows():
    table(file=[f"dogs/{name}" for name in files()], hat=HAT)
    with pytest.raises(UserError, match="only their numbers fit"):
        load()
    assert load(key="file").columns["hat"].names() == TRUTH


def test_an_array_is_joined_by_pandas_index():
    np.save("x.npy", IMAGES[:N])
    frame = pd.DataFrame({"hat": HAT})
    for written in (frame.sort_values("hat"), frame.set_axis(range(1, N + 1)), frame.set_axis(range(0, 2 * N, 2))):
        written.to_csv("t.csv")
        assert load("x.npy").columns["hat"].names() == TRUTH
    frame.set_axis(range(1, N + 1)).sort_values("hat").to_csv("t.csv")
    with pytest.raises(UserError, match="from 0"):
        load("x.npy")


def test_an_index_of_file_names_with_one_column():
    pd.DataFrame({"hat": HAT}, files()).to_csv("t.csv")
    assert load().columns["hat"].names() == TRUTH


@pytest.mark.parametrize("source", ["d", "x.npy"])
def test_a_table_with_no_header_keeps_its_first_row(source):
    np.save("x.npy", IMAGES[:N])
    frame = pd.DataFrame({"file": files(), "hat": HAT})
    (frame if source == "d" else frame[["hat"]]).to_csv("t.csv", header=False, index=False)
    assert load(source).class_column.names() == TRUTH


def test_json():
    records = [
        {"file_name": name, "hat": hat, "tags": ["a", "b"][: i % 3]}
        for i, (name, hat) in enumerate(zip(files(), HAT, strict=True))
    ]
    Path("t.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    Path("t.json").write_text(json.dumps(records, indent=1))
    for path in ("t.jsonl", "t.json"):
        columns = load(labels=path).columns
        assert (columns["hat"].names(), (1 - columns["a"].values).tolist()) == (TRUTH, HAT)


@pytest.mark.parametrize(
    "column",
    [
        {"split": ["train"] * 18 + ["test"] * 6},
        {"Usage": ["Training"] * 18 + ["val"] * 6},
        {"is_train": [1] * 18 + [0] * 6},
    ],
)
def test_a_column_that_gives_the_split_is_obeyed_and_gets_no_dial(column):
    table(file=files(), hat=HAT, **column)
    np.savez("x.npz", x=IMAGES[:N], hat=HAT, **column)
    for data in (load(), load(attrs="hat"), load("x.npz", ())):
        assert (data.splits["test"].tolist(), data.default_attrs) == (list(range(18, N)), ("hat",))


def test_a_split_in_numbers_is_not_guessed():
    table(file=files(), hat=HAT, partition=[0, 1, 2] * 8)
    with pytest.raises(UserError, match="looks like a split"):
        load()
    assert "partition" in load(split_column="").columns


@pytest.mark.parametrize("folders", [False, True])
def test_a_table_for_each_split(folders):
    first, second = (
        (files("train/{}.png"), files("test/{}.png", IMAGES[N:]))
        if folders
        else np.split(np.array(files(images=IMAGES)), 2)
    )
    table("train.csv", file=[Path(name).name for name in first], hat=HAT)
    table("test.csv", File=[Path(name).name for name in second], Hat=["no" if each else "yes" for each in HAT])
    data = load(labels=("train.csv", "test.csv"))
    labels = dict(zip(data.ids, data.columns["hat"].values.tolist(), strict=True))
    assert ([labels[name] for name in first], [1 - labels[name] for name in second]) == (HAT, HAT)
    assert data.ids_of(data.splits["test"]) == list(second)


@pytest.mark.parametrize("pattern", ["s{1:02}/slice{0}.png", "s{1:02}_{0}.png", "{}.png"])
def test_a_row_for_each_subject(pattern):
    subjects, names = [f"s{i:02}" for i in range(N // 2)], files(pattern)
    table(subject=subjects, sick=HAT[: N // 2])
    table("files.csv", file=names, subject=np.repeat(subjects, 2))
    data = load(labels=("t.csv", "files.csv") if pattern == "{}.png" else "t.csv", group="subject")
    assert data.columns["sick"].names() == np.repeat(TRUTH[: N // 2], 2).tolist()
    assert (data.groups.names(), data.default_attrs) == (np.repeat(subjects, 2).tolist(), ("sick",))
    if pattern != "{}.png":
        with pytest.raises(UserError, match="--group subject"):
            load()


def test_folders_and_a_table_combine():
    names = files("cat/c{}.png") + files("dog/d{}.png", IMAGES[N:])
    table(file=names, hat=HAT * 2)
    assert load().default_attrs == ("class", "hat")
    assert len(load(attrs="hat", classes="dog").splits["all"]) == N
    table(file=names, **{"class": ["Cat"] * N + [""] * (N - 1) + ["dog"]})
    assert load().columns["class"].names() == ["cat"] * N + ["dog"] * N
    table(file=names, **{"class": ["dog"] * N + ["cat"] * N})
    with pytest.raises(UserError, match="disagree on 'class' for 48 images"):
        load()


def test_whatever_is_left_out_is_counted(said):
    columns = {"hat": HAT, "site": ["a"] * N, "clear": [1, ""] * 12, "Patient ID": np.arange(N) // 2 + 101}
    table(file=files(), note=[f"note {i}" for i in range(N)], **columns)
    for i in range(4):
        Path(f"d/{i}.png").unlink()
    assert load().default_attrs == ("hat",)
    for words in ("4 rows", "'site': it has only one", "'clear'", "'note'", "--group 'Patient ID'"):
        assert words in said()
    load(attrs="hat")
    assert "4 columns that --attrs" in said()


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("ClassId", range(12), "categorical"),
        ("label", range(12), "categorical"),
        ("grade", range(4), "categorical"),
        ("age", [23.0, 31.0, 38.0, 44.0, 57.0, 62.0], "continuous"),
        ("Alter", [23, 31, 38, 44, 57, 62], "continuous"),
        ("age", range(12), "continuous"),
        ("stain", ["1a", "1b", "2a", "2b"], "categorical"),
        ("colour", ["red, dark", "blue", "green"], "categorical"),
    ],
)
def test_kinds(name, values, kind):
    table(file=files(), **{name: (column := np.resize(list(values), N))})
    np.savez("x.npz", x=IMAGES[:N], **{name: column})
    assert [data.columns[name].kind for data in (load(), load("x.npz", ()))] == [kind] * 2


def test_numbers_that_could_be_codes_or_amounts():
    table(file=files(), k=list(range(12)) * 2)
    with pytest.raises(UserError, match="--type k=categorical"):
        load()
    assert load(types={"k": "continuous"}).columns["k"].values.tolist() == list(range(12)) * 2


def test_codes_keep_their_digits():
    table(file=files(), dose=["1.1", "1.10", "2", "2.0"] * 6)
    assert load(types={"dose": "categorical"}).columns["dose"].names() == ["1.1", "1.10", "2", "2"] * 6


def test_minus_one_means_one_thing_in_a_table():
    table(file=files(), spot=[1, 0, -1] * 8, haze=[1, -1, ""] * 8)
    columns = load().columns
    assert (columns["spot"].classes, columns["haze"].classes) == (("-1", "0", "1"), ("-1", "1"))


def test_tags_get_a_dial_each_even_where_a_later_table_has_none_together():
    table(file=files(), tags=["spot", "ring", "Spot|ring", "none"] * 6)
    assert [
        each.name for each in describe(load(attrs="tags"), DataConfig(labels="t.csv", attrs="tags")).attributes
    ] == ["ring", "spot"]
    trained = api.train("d", labels="t.csv", attrs="tags", steps=1, batch_size=4, preset="none").trained
    assert data_for(trained).columns["spot"].values.tolist() == [1, 0, 1, 0] * 6
    table("later.csv", file=files(), tags=["spot", "ring"] * 12)
    assert data_for(trained, labels="later.csv").columns["ring"].values.tolist() == [0, 1] * 12


@pytest.mark.parametrize(("slip", "rows"), [(480, [5]), (-999, [5, 6, 7])])
def test_a_slip_is_named_and_moves_no_scale(slip, rows, said):
    (ages := np.arange(20.0, 20 + 2 * N, 2))[rows] = slip
    table(file=files(), age=ages)
    assert np.array_equal(load().columns["age"].values, np.where(ages == slip, np.nan, ages), equal_nan=True)
    assert f"{slip}.0 in row 7" in said()
    assert np.array_equal(load(outliers="keep").columns["age"].values, ages)


def test_a_long_tail_is_no_slip():
    table(file=files(), volume=(volumes := 1.7 ** np.arange(N)).round(2))
    assert np.allclose(load().columns["volume"].values, volumes, atol=0.01)


def test_later_labels_are_read_in_the_models_spelling(said):
    table(file=(names := files()), pet=["cat", "dog", "eel"] * 8, hat=HAT)
    trained = api.train("d", labels="t.csv", steps=1, batch_size=4, preset="none").trained
    table("later.csv", file=names, PET=["Cat", "DOG", "eel"] * 8, Hat=[1 if each else -1 for each in HAT])
    data = data_for(trained, labels="later.csv")
    assert [data.labels(each).tolist() for each in trained.header.data.attributes] == [[0, 1, 2] * 8, HAT]
    table("later.csv", file=names, pet=["fox"] * N)
    say_what_is_scored(trained, data_for(trained, labels="later.csv"))
    assert "2 labels of 'pet' that the model lacks: fox" in said()


def test_an_arrays_rows_in_another_order():
    np.save("x.npy", IMAGES[:N])
    table(idx=range(N)[::-1], hat=HAT[::-1])
    assert (load("x.npy").columns["hat"].names(), load("x.npy").default_attrs) == (TRUTH, ("hat",))
    table(nr=range(N)[::-1], hat=HAT[::-1])
    with pytest.raises(UserError, match="key=nr"):
        load("x.npy")
    assert load("x.npy", key="").columns["hat"].names() == TRUTH[::-1]


def test_a_splits_table_counts_within_an_archives_split():
    np.savez("x.npz", x_train=IMAGES[:N], x_test=IMAGES[N:])
    pd.DataFrame({"hat": HAT}).to_csv("train.csv")
    pd.DataFrame({"hat": HAT[::-1]}).to_csv("test.csv")
    assert load("x.npz", ("test.csv", "train.csv")).columns["hat"].names() == TRUTH + TRUTH[::-1]


@pytest.mark.parametrize(
    "split", [{"test_mask": np.arange(N) >= 18}, {"train_idx": np.arange(18), "test_idx": np.arange(18, N)}]
)
def test_an_archive_may_list_its_splits(split):
    np.savez("x.npz", x=IMAGES[:N], hat=HAT, **split)
    assert (load("x.npz", ()).splits["test"].tolist(), load("x.npz", ()).default_attrs) == (
        list(range(18, N)),
        ("hat",),
    )


def test_a_tables_name_is_not_always_a_split():
    table("train_labels.csv", file=(names := files()), hat=HAT)
    table("blood_test.csv", file=names, iron=np.arange(N) / 2)
    assert load(labels=("train_labels.csv", "blood_test.csv")).default_attrs == ("hat", "iron")


def test_people_and_dates_get_no_dial():
    private = {"Pt": ["Ann", "Bo"], "ReferringPhysicianName": ["X", "Y", "Z"], "animal": ["M1", "M2", "M3"]}
    private |= {"born": ["1950-03-04", "1961-01-02"], "StudyDate": [20200101, 20200305, 20210101]}
    columns = {name: np.resize(each, N) for name, each in private.items()}
    table(file=files(), case=["case", "control"] * 12, tags=["['a']", "['a', 'b']", "[]"] * 8, **columns)
    assert load().default_attrs == ("case", "a", "b")


def test_a_subject_spelled_in_two_ways_is_one():
    table(file=files(), hat=HAT, patient=[f"P{i // 2:03}" if i % 2 else f"p{i // 2}" for i in range(N)])
    assert len(load(group="patient").groups.classes) == N // 2


def test_twins_that_disagree_are_counted(said):
    table(file=files(images=IMAGES[np.arange(N) % 20]), hat=HAT)
    describe(load(), DataConfig())
    assert "disagree on 'hat' in 3 cases" in said()


def test_a_dial_keeps_its_unit():
    table(file=(names := files()), size=[f"{i}.5 µm" for i in range(N)])
    model = api.train("d", labels="t.csv", steps=1, batch_size=4, preset="none")
    assert model.dials["size"].latents("5 µm") == model.dials["size"].latents(5)
    table("later.csv", file=names, size=[f"0.00{i} mm" for i in range(N)])
    with pytest.raises(UserError, match="in mm, but the model has it in µm"):
        data_for(model.trained, labels="later.csv")


def test_folders_that_are_a_tables_subjects_get_no_dial():
    table(file=files("ann{1}/{0}.png"), hat=HAT, patient=[f"p{i // 2}" for i in range(N)])
    assert load().default_attrs == ("hat",)


@pytest.mark.parametrize("path", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize("names", [["hat"], ["hat", "also"]])
def test_a_row_of_empty_cells_keeps_its_place_in_a_join_in_order(path, names):
    np.save("x.npy", IMAGES[:N])
    frame = pd.DataFrame(dict.fromkeys(names, TRUTH)).drop([0, 7]).reindex(range(N))
    (frame.to_csv if path == "t.csv" else frame.to_excel)(path, index=False)
    found = load("x.npy", path).columns["hat"].values
    np.testing.assert_array_equal(found, [np.nan if i in (0, 7) else HAT[i] for i in range(N)])


def test_a_bare_line_does_not_make_up_for_a_lost_row():
    np.save("x.npy", IMAGES[:N])
    Path("t.csv").write_text("\n".join(["hat", *TRUTH[:5], "", *TRUTH[5:-1]]))
    with pytest.raises(UserError, match="23 rows for 24 examples"):
        load("x.npy")
