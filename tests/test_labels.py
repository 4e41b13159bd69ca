"""Tables of labels, as people really save them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gvae_cli.core import UserError
from gvae_cli.data.config import DataConfig
from gvae_cli.data.load import load_data
from gvae_cli.data.tables import Table
from helpers import TINY, block, save

CLEAN = """file,smiling,age,site
sub/a1.png,true,31.5,north
sub/b2.png,false,,south
sub/é3.png,,40.25,east
sub/d4.png,true,8,north
"""


@pytest.fixture(autouse=True)
def images(in_empty_folder):
    for i, name in enumerate(["a1", "b2", "d4", "unlisted", "é3"]):
        save(block(3, 3, i, i), Path(f"d/sub/{name}.png"))


def load(text=None, labels="t.csv", **settings):
    if text is not None:
        Path(labels).write_bytes(text.encode())
    return load_data(DataConfig(**{"source": "d", "labels": labels} | settings))


def found(data):
    return {
        name.casefold(): [
            None if np.isnan(v) else column.classes[int(v)].casefold() if column.classes else v for v in column.values
        ]
        for name, column in data.columns.items()
    }


EXPECTED = {
    "smiling": ["true", "false", "true", None, None],
    "age": [31.5, None, 8, None, 40.25],
    "site": ["north", "south", "north", None, "east"],
}
SEMICOLONS = CLEAN.replace(",", ";")
VARIANTS = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".5", ",5").replace(".25", ",25"),
    "quoted decimal commas": CLEAN.replace("31.5", '"31,5"').replace("40.25", '"40,25"'),
    "index column": "".join(f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "R's row names": "".join(f"{f'{i},' if i else ''}{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "title": "Study labels, 2024\n\n" + CLEAN,
    "title with commas": "Study 4, Leeds, March 2024\n" + CLEAN,
    "padded title": "Study labels;;;\n" + SEMICOLONS,
    "upper case": CLEAN.upper(),
    "mixed case": CLEAN.replace("8,north", "8,North "),
    "full width": CLEAN.replace("31.5", "３１．５").replace("8,north", "8,ｎｏｒｔｈ"),
    "full stop": CLEAN.replace("8,north", "8,north."),
    "yes and no": CLEAN.replace("true", "Yes").replace("false", "no"),
    "signs": CLEAN.replace("true", "+1").replace("false", "-1"),
    "bits": CLEAN.replace("true", "1.0").replace("false", "0"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "no extension": CLEAN.replace(".png", ""),
    "no folder": CLEAN.replace("sub/", ""),
    "Windows paths": CLEAN.replace("sub/", "C:\\scans\\d\\sub\\"),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "agreeing duplicate": CLEAN + "sub/a1.png,yes,31.50,north\n",
    "spaces between": CLEAN.replace(",,", ",NA,").replace(",", "  "),
    "CelebA's": "4\n" + CLEAN.replace("file,", "").replace(",,", ",NA,").replace(",", " "),
    "no-break spaces": CLEAN.replace(",,", ",NA,").replace(",", "\xa0", 3).replace(",", " "),
    "units": CLEAN.replace("31.5", "31.5 kg").replace("40.25", "40.25kg").replace(",8,", ",8 KG,"),
    "percentages": CLEAN.replace("31.5", "31.5%").replace("40.25", "40.25 %").replace(",8,", ",8%,"),
    "spare row": CLEAN + "sub/zz.png,maybe,old,west\n",
    "spaces": CLEAN.replace(",", " , "),
}


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_a_variant_gives_the_same_labels(text):
    assert found(load(text)) == EXPECTED


def test_a_workbook():
    Path("t.csv").write_text(CLEAN)
    pd.read_csv("t.csv").to_excel("t.xlsx", startrow=2)
    assert found(load(labels="t.xlsx")) == EXPECTED


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (CLEAN + "un_listed.png,true,1,east\n", {}, "row 6, column 'file': 'un_listed.png' matches no image"),
        (CLEAN + "a1,false,31.5,north\n", {}, "row 6, column 'smiling': it disagrees with row 2"),
        (CLEAN.replace(",8,", ",eight,"), {}, "row 5, column 'age': 'eight' is not a number"),
        (CLEAN.replace("31.5", "31,5"), {}, "row 2: it has more cells"),
        ('file,n\na1,"1,234"\nb2,7\n', {}, "a decimal or a thousand"),
        (CLEAN, {"attrs": "smilng"}, "Did you mean 'smiling'"),
        (CLEAN, {"types": {"site": "binary"}}, "can't be binary"),
        (CLEAN, {"group": "site"}, "sub/unlisted.png"),
        (CLEAN.replace("site", "age"), {}, "two columns called 'age'"),
        ("who,age\nx,1\n", {}, "No column"),
        (
            CLEAN.replace("31.5", "31.5 kg").replace("40.25", "40.25 kg").replace(",8,", ",8 lb,"),
            {},
            "row 5.*not in kg",
        ),
        ("", {}, "needs a header"),
    ],
)
def test_a_fault_is_named(text, settings, message):
    with pytest.raises(UserError, match=message):
        load(text, **settings)


def test_a_name_that_fits_two_images_is_refused():
    save(block(3, 3, 0, 0), Path("d/other/a1.png"))
    with pytest.raises(UserError, match="could be any of"):
        load(CLEAN.replace("sub/", ""))


def test_a_minus_beside_plus_signs_is_a_class():
    assert found(load("file,marker\na1,-\nb2,+\nd4,++\n"))["marker"] == ["-", "+", "++", None, None]


def test_ids_of_an_array_that_count_from_one_are_refused():
    np.save("x.npy", np.eye(3))
    assert found(load("id,age\n2,2.5\n0,0.5\n", source="x.npy")) == {"age": ["0.5", None, "2.5"]}
    with pytest.raises(UserError, match="from 0"):
        load("id,age\n3,2.5\n1,0.5\n2,1.5\n", source="x.npy")


def test_row_numbers_are_not_taken_for_numbered_files():
    for i in range(3):
        save(block(3, 3, i, i), Path(f"n/00{i}.png"))
    assert found(load(",image,age\n0,2,20.5\n1,0,0.5\n2,1,10.5\n", source="n")) == {"age": [0.5, 10.5, 20.5]}


@given(
    st.lists(st.floats(-1e6, 1e6).map(lambda value: round(value, 2)), min_size=1, max_size=5),
    st.booleans(),
    st.booleans(),
)
def test_numbers_in_either_convention(values, european, grouped):
    cells = [format(value, ",.2f" if grouped else ".2f") for value in values]
    cells = [cell.translate(str.maketrans(",.", ".,")) if european else cell for cell in cells]
    assert Table(Path("t"), pd.DataFrame({"n": cells}, dtype=object), ";").numbers("n").tolist() == pytest.approx(
        values
    )


def test_groups_stay_on_one_side(blocks):
    names = [path.name for path in blocks.glob("*/*.png")]
    data = load(
        "file,subject,sick\n" + "".join(f"{name},s{i % 30},{i % 2}\n" for i, name in enumerate(names)),
        source=str(blocks),
        group="Subject",
    )
    sides = [set(data.groups.values[data.splits[split]]) for split in ("train", "validation", "test")]
    assert ([len(side) for side in sides], len(set.union(*sides))) == ([24, 3, 3], 30)
    assert data.default_attrs == ("class", "sick")


def test_types_are_printed_and_can_be_overridden(gvae, blocks):
    rows = (f"{path.name},{i % 4},{'' if i % 2 else i},same\n" for i, path in enumerate(blocks.glob("*/*.png")))
    Path("t.csv").write_text("file,grade,age,flat\n" + "".join(rows))
    command = ["train", "--data", blocks, "--labels", "t.csv", *TINY]
    output = gvae(*command, "--attrs", "grade,age").stdout
    assert "grade: categorical (0 " in output
    assert "age: continuous" in output
    assert "unlabelled" in output
    assert "grade: continuous" in gvae(*command, "--attrs", "grade", "--type", "grade=continuous").stdout
    assert "'flat' has only one value" in gvae(*command, "--attrs", "flat", code=2).stderr
    assert "one of the inputs" in gvae("encode", "ckpt.safetensors", "--out", "t.csv", code=2).stderr
