"""Folders of images, as people really keep them."""

import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gvae_cli.core import UserError
from gvae_cli.data import cache
from gvae_cli.data.config import DataConfig
from gvae_cli.data.load import load_data
from helpers import save

GREY = np.random.default_rng(0).integers(0, 256, (12, 10), np.uint8)


def load(source="d", **settings):
    return load_data(DataConfig(source=source, **settings))


def pixels(data):
    return (data.examples(data.splits["all"]) * 255).round().numpy()


def test_layouts():
    for i, name in enumerate(("training/cat/1.png", "training/dog/1.png", "Test/dog/2.png")):
        save(GREY + i, Path("split") / name)
    split = load("split")
    assert split.ids_of(split.splits["test"]) == ["Test/dog/2.png"]
    assert split.columns["class"].classes == ("cat", "dog")
    for i in range(20):
        save(GREY + i, Path(f"flat/{i}.png"))
    flat = load("flat")
    assert (flat.columns, len(flat.splits["test"]), flat.ids[:3]) == ({}, 2, ["0.png", "1.png", "2.png"])


def test_every_way_of_saving_an_image_gives_the_same_pixels():
    image, deep = Image.fromarray(GREY), GREY.astype(np.uint16) * 257
    (turned := Image.Exif())[0x0112] = 6
    save(image, Path("d/plain.png"))
    save(image.convert("RGB"), Path("d/UPPER.PNG"))
    save(image.convert("RGBA"), Path("d/größe 图.png"))
    save(image.convert("P"), Path("d/palette.gif"))
    save(image.convert("CMYK"), Path("d/cmyk.tif"))
    save(deep, Path("d/deep.png"))
    save(deep, Path("d/deep.tiff"))
    save(image.rotate(90, expand=True), Path("d/exif.png"), exif=turned)
    save(GREY.repeat(2, 0).repeat(2, 1), Path("d/large.bmp"))
    Path("d/__MACOSX").mkdir()
    for clutter in (".DS_Store", "._plain.png", "__MACOSX/plain.png", "notes.txt"):
        Path("d", clutter).write_text("not an image")
    found = pixels(load())
    assert found.shape == (9, 1, 12, 10)
    assert (found == GREY).all()


def test_twelve_bit_scans_use_the_whole_range():
    for i in range(2):
        save(np.round(GREY / 255 * 4095).astype(np.uint16), Path(f"d/{i}.png"))
    assert (pixels(load()) == GREY).all()


def test_one_colour_image_among_many_keeps_its_colour():
    for i in range(130):
        save(GREY if i != 1 else np.full((12, 10, 3), (255, 0, 0), np.uint8), Path(f"d/{i}.png"))
    assert pixels(load())[1].mean((1, 2)).tolist() == [255, 0, 0]


def test_the_cache_is_reused_until_a_file_changes(monkeypatch):
    save(GREY, Path("d/a.png"))
    save(GREY, Path("d/b.png"))
    load()
    with monkeypatch.context() as patch:
        patch.setattr(cache, "write", None)
        assert isinstance(load_data(DataConfig(source="d"), load().preprocess).store.array, np.memmap)
    save(255 - GREY, Path("d/b.png"))
    assert (pixels(load())[1] == 255 - GREY).all()


def test_bad_folders_name_the_cause():
    Path("d").mkdir()
    with pytest.raises(UserError, match="holds no images"):
        load()
    whole = save(GREY, Path("d/cut.png")).read_bytes()
    Path("d/cut.png").write_bytes(whole[:90])
    with pytest.raises(UserError, match=r"cut\.png"):
        load()
    header = b"IHDR" + struct.pack(">II", 9000, 9000) + whole[24:29]
    Path("d/cut.png").write_bytes(whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:])
    with pytest.raises(UserError, match="64,000,000 pixels"):
        load()


def folder_of(*patterns, each=6):
    """Each pattern gives `each` images, all different."""
    for number, pattern in enumerate(patterns):
        for i in range(each):
            save(np.roll(GREY, number, 0) + i, Path("d", pattern.format(i)))


def layout(data, split):
    names = data.columns["class"].names()
    return {(data.ids[row].rpartition("/")[0], names[row]) for row in data.splits[split]}


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("{}/train", "{}/test"),
        ("seg_train/{}", "seg_test/{}"),
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}"),
        ("Training Set/{}/images", "ValidationSet/{}"),
        ("images/train2017/{}/day1", "images/val2017/{}/day2"),
    ],
)
def test_classes_and_splits_in_either_order(train, test):
    folder_of(*(f"{side.format(name)}/{{}}.png" for side in (train, test) for name in ("bus", "train")))
    data = load()
    assert layout(data, "train") == {(train.format(name), name) for name in ("bus", "train")}
    assert layout(data, "test") == {(test.format(name), name) for name in ("bus", "train")}


def test_a_class_may_be_called_train_or_be_spelled_two_ways():
    folder_of("bus/{}.png", "car/{}.png", "train/{}.png")
    assert load().columns["class"].classes == ("bus", "car", "train")
    shutil.rmtree("d")
    folder_of("train/cat/{}.png", "test/Cat/{}.png", "train/a/{}.png", "train/A/{}.png")
    assert load().columns["class"].classes == ("A", "a", "cat")


@pytest.mark.parametrize(
    "folders", ["bullet_train cat test_tube", "bus car/day1 train", "beaker/a flask/a test_tube/a"]
)
def test_classes_that_only_sound_like_splits(folders):
    folder_of(*(f"{each}/{{}}.png" for each in folders.split()))
    assert load().columns["class"].classes == tuple(each.partition("/")[0] for each in folders.split())


@pytest.mark.parametrize("folders", ["train/a test/a chest/train/a", "train/a train/b extra", "test/a a b"])
def test_a_folder_beside_the_splits_is_not_guessed_at(folders):
    folder_of(*(f"{each}/{{}}.png" for each in folders.split()))
    with pytest.raises(UserError, match="beside"):
        load()


def test_folders_within_a_class_are_that_class(said):
    folder_of("cat/day1/{}.png", "cat/day2/{}.png", "dog/day1/{}.png")
    assert load().columns["class"].classes == ("cat", "dog")
    assert "cat/day1 are of the class 'cat'" in said()
    assert load(class_folders=2).columns["class"].classes == ("cat/day1", "cat/day2", "dog/day1")


def test_a_held_out_folder_with_no_labels_gives_way_to_labelled_images(said):
    folder_of("train/ash/images/{}.JPEG", "train/oak/images/{}.JPEG", "val/images/{}.JPEG", each=10)
    data = load()
    assert data.columns["class"].classes == ("ash", "oak")
    assert [name[:5] for name in data.ids_of(data.splits["test"])] == ["train"] * 2
    assert not any(name.startswith("val") for name in data.ids_of(data.splits["train"]))
    assert "10 images with no labels" in said()


@pytest.mark.parametrize(
    ("image", "other", "pattern"),
    [
        ("{}.png", "{}_mask.png", r"\*_mask"),
        ("{}.jpg", "mask-{}.png", r"mask_\*"),
        ("{}_img.png", "{}_seg.png", r"\*_seg"),
        ("{}.png", "{}_flipped.png", r"\*_flipped"),
        ("images/{}.png", "masks/{}.png", r"masks/\*"),
        ("imagesTr/c_{}_0000.png", "labelsTr/c_{}.png", r"labelsTr/\*"),
        ("JPEGImages/{}.jpg", "SegmentationClass/{}.png", r"SegmentationClass/\*"),
        ("01/t{}.tif", "01_GT/SEG/man_seg{}.tif", r"01_GT/\*"),
    ],
)
def test_masks_are_not_examples(image, other, pattern):
    folder_of(image, other)
    with pytest.raises(UserError, match=f"6 files named {pattern}.*companions=skip.*companions=keep"):
        load()
    assert list(load(companions="skip").ids) == [image.format(i) for i in range(6)]
    assert len(load(companions="keep").ids) == 12


def test_names_that_only_look_like_masks_are_examples():
    folder_of("mask/{}.png", "no_mask/{}.png", "eyes/{}_left.png", "eyes/{}_right.png", "mask/{} (1).png")
    assert len(load().ids) == 30


def test_files_that_are_not_read_are_counted(said):
    folder_of("{}.jpg", "w{}.jfif")
    for name in ("a.heic", "b.HEIC", "c.dcm", "Thumbs.db"):
        Path("d", name).touch()
    assert len(load().ids) == 12
    assert "2 .heic, 1 .dcm." in said()


@pytest.mark.parametrize("damage", [lambda raw: raw[: len(raw) // 2], lambda raw: raw[:128] + bytes(len(raw[128:]))])
@pytest.mark.parametrize("kind", ["npy", "json"])
def test_a_damaged_cache_is_rebuilt(monkeypatch, tmp_path, damage, kind):
    monkeypatch.setenv("GVAE_CACHE", str(tmp_path / "cache"))
    folder_of("{}.png")
    expected = pixels(load())
    for path in (found := list(Path("cache").rglob(f"*.{kind}"))):
        path.write_bytes(damage(path.read_bytes()))
    assert found
    assert np.array_equal(pixels(load()), expected)


def test_an_archive_of_splits():
    images, labels = np.stack([GREY + i for i in range(30)]), np.arange(30)[:, None] % 3
    for x, y, one_hot in (("{}_images", "{}_labels", False), ("X_{}", "y_{}", True)):
        given = np.eye(3)[labels[:, 0]] if one_hot else labels
        parts = {"train": slice(20), "test": slice(20, 30)}
        np.savez(
            "m.npz",
            **{
                name.format(side): each[rows]
                for side, rows in parts.items()
                for name, each in ((x, images), (y, given))
            },
        )
        data = load("m.npz")
        assert data.splits["test"].tolist() == list(range(20, 30))
        assert data.class_column.names() == [str(i % 3) for i in range(30)]
