"""Folders of images, as people really keep them."""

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
    for name in ("training/cat/1.png", "training/dog/1.png", "Test/dog/2.png"):
        save(GREY, Path("split") / name)
    split = load("split")
    assert split.ids_of(split.splits["test"]) == ["Test/dog/2.png"]
    assert split.columns["class"].classes == ("cat", "dog")
    for i in range(20):
        save(GREY, Path(f"flat/{i}.png"))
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
