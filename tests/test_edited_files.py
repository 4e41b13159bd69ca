"""`gvae edit` gives each file back as it was saved, with a table of what happened."""

import shutil
from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image, ImageOps

from gvae_cli.data.rasters import read_image
from helpers import framed, save

HAT = ["--set", "class=hat", "--out", "out"]


@pytest.fixture
def bare(portraits):
    return framed(portraits / "bare/bare1.png")


def outside(array):
    array = np.array(array)
    array[8:56, 16:64] = 0
    return array


def darkening(name):
    """Of the place for a hat, as a share."""
    before, after = (read_image(Path(folder, name)).values[:, 15:22, 30:50].mean() for folder in (".", "out"))
    return 1 - after / before


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *(("a.png", mode) for mode in ("RGB", "L", "RGBA", "LA", "P", "I;16")),
        *(("a.TIF", mode) for mode in ("RGB", "CMYK", "I;16B", "I", "F")),
        *(("a.bmp", "RGB"), ("a.gif", "P"), ("a.webp", "RGB"), ("a.ppm", "RGB")),
    ],
)
def test_size_mode_and_format_are_kept(gvae, hatter, bare, name, mode):
    image = Image.fromarray(bare)
    if mode.startswith(("I", "F")):
        kind = {"I;16": "<u2", "I;16B": ">u2", "I": "i4", "F": "f4"}[mode]
        image = Image.fromarray((np.array(image.convert("L"), int) * 256 + 7).astype(kind))
    elif "A" in mode:
        (image := image.convert(mode)).putalpha(
            Image.linear_gradient("L").point(lambda v: 255 - v // 4).resize(image.size)
        )
    save(image if image.mode == mode else image.convert(mode), Path(name))
    gvae("edit", hatter.path, name, *HAT)
    before, after = Image.open(name), Image.open(f"out/{name}")
    assert (after.size, after.mode, after.format) == (before.size, before.mode, before.format)
    shown = [each.convert("RGB") if mode == "P" else each for each in (before, after)]
    assert np.array_equal(*map(outside, shown))
    assert darkening(name) > 0.2


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bits_of_colour_are_kept(gvae, hatter, bare, name):
    (tifffile if name == "a.tif" else imagecodecs).imwrite(name, deep := bare.astype(np.uint16) * 256 + 7)
    gvae("edit", hatter.path, name, *HAT)
    assert np.array_equal(outside(imagecodecs.imread(f"out/{name}")), outside(deep))
    assert darkening(name) > 0.2


@pytest.mark.parametrize("planar", [False, True])
def test_a_deep_tiff_comes_back_upright(gvae, hatter, bare, planar):
    turned = np.rot90(deep := bare.astype(np.uint16) * 256 + 7)
    layout = {"photometric": "rgb", "planarconfig": "separate" if planar else "contig"}
    tifffile.imwrite("a.tif", np.moveaxis(turned, 2, 0) if planar else turned, extratags=[(274, "H", 1, 6)], **layout)
    gvae("edit", hatter.path, "a.tif", *HAT)
    assert np.array_equal(outside(tifffile.imread("out/a.tif")), outside(deep))


def test_a_signed_scan_stays_so(gvae, hatter, bare):
    tifffile.imwrite("a.tif", scan := bare[..., 1].astype(np.int16) - 100)
    gvae("edit", hatter.path, "a.tif", "--set", "z5=3", "--out", "out")
    edited = tifffile.imread("out/a.tif")
    assert (edited.dtype, np.array_equal(outside(edited), outside(scan)), np.array_equal(edited, scan)) == (
        np.int16,
        True,
        False,
    )


def test_a_photograph_comes_back_upright_with_its_metadata(gvae, hatter, bare):
    (exif := Image.Exif()).update({274: 6, 315: "an author"})
    save(np.rot90(bare), Path("a.jpg"), exif=exif, quality=92, dpi=(300, 300))
    gvae("edit", hatter.path, "a.jpg", *HAT)
    before, after = ImageOps.exif_transpose(Image.open("a.jpg")), Image.open("out/a.jpg")
    assert (after.size, after.info["dpi"], dict(after.getexif())) == ((80, 64), (300, 300), {315: "an author"})
    assert np.abs(outside(after).astype(int) - outside(before)).mean() < 1.5
    assert darkening("a.jpg") > 0.2


@pytest.mark.parametrize("kind", [np.uint8, np.float64])
def test_an_array_keeps_its_layout_type_and_units(gvae, hatter, bare, kind):
    np.save("a.npy", given := np.stack([bare, bare]) if kind is np.uint8 else bare / 255)
    gvae("edit", hatter.path, "a.npy", *HAT)
    edited = np.load("out/a.npy")
    assert (edited.shape, edited.dtype) == (given.shape, given.dtype)
    assert np.array_equal(edited[..., :8, :, :], given[..., :8, :, :])
    assert edited[..., 15:22, 30:50, :].mean() < 0.8 * given[..., 15:22, 30:50, :].mean()


def test_the_table_says_what_became_of_each_file(gvae, hatter, portraits, bare, monkeypatch):
    save(bare, Path("in/=bare.png"))
    save(framed(portraits / "hat/hat1.png"), Path("in/deeper/hat.jpg"))
    assert "Edited: 1. Needed no change: 1. Did not reach the value: 0." in gvae("edit", hatter.path, "in", *HAT).stdout
    assert Path("out/deeper/hat.jpg").read_bytes() == Path("in/deeper/hat.jpg").read_bytes()
    table = pd.read_csv("out/edits.csv")
    assert (table.pop("change") > 0).tolist() == [True, False]
    assert table.to_numpy().tolist() == [
        ["./=bare.png", "edited", "bare", "hat", "hat"],
        ["deeper/hat.jpg", "unchanged", "hat", "hat", "hat"],
    ]
    monkeypatch.setattr("gvae_cli.model.editing.blending.strengths", lambda aims, read, cap: aims[0].before * 0)
    assert "Did not reach the value: 1." in gvae("edit", hatter.path, shutil.copy("in/=bare.png", "b.png"), *HAT).stdout
    assert pd.read_csv("out/edits.csv").iloc[2, :5].tolist() == ["b.png", "not reached", "bare", "hat", "bare"]


def test_files_of_other_kinds_are_counted(gvae, hatter, bare):
    save(bare, Path("in/a.png")).with_suffix(".HEIC").touch()
    assert "1 .heic" in gvae("edit", hatter.path, "in", *HAT).stderr


def test_renderings_have_the_models_size_and_no_table(gvae, hatter, bare):
    gvae("edit", hatter.path, save(bare, Path("a.png")), "--rendered", *HAT)
    assert [(path.name, Image.open(path).size) for path in Path("out").iterdir()] == [("a.png", (16, 16))]


def test_what_cannot_be_edited_whole_is_refused_and_nothing_is_written(gvae, hatter, bare):
    save(bare, Path("pages.tif"), save_all=True, append_images=[Image.fromarray(bare)])
    assert "several frames" in gvae("edit", hatter.path, "pages.tif", *HAT, code=2).stderr
    Path("deep.pgm").write_bytes(b"P5 80 64 4095 " + bytes(2 * 80 * 64))
    assert "can't be written back" in gvae("edit", hatter.path, "deep.pgm", *HAT, code=2).stderr
    assert "mode LAB" in gvae("edit", hatter.path, save(Image.new("LAB", (80, 64)), Path("a.tif")), *HAT, code=2).stderr
    large, dark = (
        save(bare.repeat(2, 0).repeat(2, 1), Path("b.png")),
        save(np.float32(bare[..., 0] / 25500), Path("c.tif")),
    )
    assert "images of 80" in gvae("edit", hatter.path, large, *HAT, code=2).stderr
    assert "reach only" in gvae("edit", hatter.path, dark, *HAT, code=2).stderr
    assert "twice" in gvae("edit", hatter.path, large, "--set", "class=bare", *HAT, code=2).stderr
    small = save(bare[:30], Path("small.png"))
    assert "small.png is 30x80" in gvae("edit", hatter.path, save(bare, Path("a.png")), small, *HAT, code=2).stderr
    assert not Path("out").exists()
