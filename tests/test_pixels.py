"""One rule says which values are black and white, in files and arrays alike, and later inputs are held to it."""

import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from gvae_cli import api
from gvae_cli.api.datasets import data_for
from gvae_cli.core import UserError
from gvae_cli.data.config import DataConfig
from gvae_cli.data.load import load_data
from gvae_cli.data.ranges import measured, tones_of
from gvae_cli.data.rasters import upright
from helpers import save

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 16, 16), np.uint8)
COLOUR = np.random.default_rng(1).integers(0, 256, (12, 16, 16, 3), np.uint8)


def bits(count, images=IMAGES):
    return np.round(images / 255 * (2**count - 1)).astype(np.uint16)


def write(images, suffix="tif", folder="d", **tags):
    Path(folder).mkdir(exist_ok=True)
    for number, image in enumerate(images):
        (tifffile.imwrite if suffix == "tif" else imagecodecs.imwrite)(f"{folder}/{number}.{suffix}", image, **tags)


def pixels(source="d", **settings):
    data = load_data(DataConfig(source=source, **settings))
    return (255 * data.examples(data.splits["all"])).round().permute(0, 2, 3, 1).squeeze(3).numpy()


UNITS = {
    "8 bits": IMAGES,
    "8 bits in 16": IMAGES.astype(np.uint16),
    "10 bits": bits(10),
    "12 bits": bits(12),
    "16 bits": bits(16),
    "0 to 1": np.float32(IMAGES / 255),
    "tiny": np.float32(IMAGES / 255_000),
    "doubles": IMAGES * 1e-12,
    "Hounsfield": IMAGES.astype(np.int16) * 8 - 1000,
    "thermal": IMAGES.astype(np.uint16) * 4 + 30_000,
}


@pytest.mark.parametrize("images", UNITS.values(), ids=UNITS)
def test_files_and_arrays_in_any_units_give_the_same_pixels(images):
    write(images)
    np.save("a.npy", images)
    assert np.array_equal(pixels(), IMAGES)
    assert np.array_equal(pixels("a.npy"), IMAGES)


@pytest.mark.parametrize("layout", ["png", "tif", "planes", "pages", "floats", "opaque"])
def test_twelve_bits_of_colour_use_the_whole_range(layout):
    deep = bits(12, COLOUR)
    match layout:
        case "planes":
            write(np.moveaxis(deep, 3, 1), photometric="rgb", planarconfig="separate")
        case "pages":
            for number, image in enumerate(np.moveaxis(deep, 3, 1)):
                first, *rest = map(Image.fromarray, image)
                save(first, Path(f"d/{number}.tif"), save_all=True, append_images=rest)
        case "floats":
            write(np.float32(deep), photometric="rgb")
        case "opaque":
            write(np.concatenate([deep, np.full_like(deep[..., :1], 65535)], axis=3), "png")
        case _:
            write(deep, layout)
    assert np.array_equal(pixels(), COLOUR)


@pytest.mark.parametrize("top", [1, 3])
def test_a_mask_is_white_at_its_top_value(top):
    write(masks := IMAGES % (top + 1), "png")
    assert np.array_equal(pixels(), masks * (255 // top))


@pytest.mark.parametrize(
    ("blank", "tagged"), [(-3.4028235e38, True), (5000, True), (-9999, False), (np.nan, False), (np.inf, False)]
)
def test_no_data_is_black_and_sets_no_range(blank, tagged):
    (images := np.float32(IMAGES * 3.5))[0, :8] = blank
    write(images, extratags=[(42113, "s", 0, str(blank))] * tagged)
    (expected := IMAGES.copy())[0, :8] = 0
    assert np.array_equal(pixels(), expected)
    if not tagged:
        np.save("a.npy", images)
        assert np.array_equal(pixels("a.npy"), expected)


@given(st.integers(0, 11), st.integers(0, 255), st.floats(3, 1e20), st.booleans())
def test_one_stray_pixel_never_moves_the_range(image, place, times, dead):
    images = IMAGES * 3.5 - 100
    clean = measured([tones_of(each, "") for each in images])
    images[image].flat[place] = 900 * times * (-1 if dead else 1)
    found = measured([tones_of(each, "") for each in images])
    assert (found["low"], found["high"]) == (clean["low"], clean["high"])


def test_a_bright_spot_in_every_image_is_no_outlier():
    (images := IMAGES.astype(np.uint16) // 8)[:, 3, 3] = 3000 + 90 * np.arange(12)
    write(images)
    assert pixels()[:, 3, 3].tolist() == np.round(images[:, 3, 3] / 4095 * 255).tolist()


def test_tags_are_obeyed():
    write(dim := bits(10), extratags=[(281, "H", 1, 4095)])
    assert np.array_equal(pixels(), np.round(dim / 4095 * 255))
    write(65535 - bits(16), photometric="miniswhite")
    assert np.array_equal(pixels(), IMAGES)
    write(bits(14), "png", "e")
    chunk = struct.pack(">I", 1) + b"sBIT\x0c" + struct.pack(">I", zlib.crc32(b"sBIT\x0c"))
    for path in Path("e").iterdir():
        path.write_bytes(path.read_bytes()[:33] + chunk + path.read_bytes()[33:])
    assert pixels("e").max() == 64


@pytest.mark.parametrize("orientation", range(1, 9))
def test_upright_agrees_with_pillow(orientation):
    (image := Image.fromarray(IMAGES[0, :5])).getexif()[274] = orientation
    assert np.array_equal(upright(IMAGES[:1, :5], orientation)[0], ImageOps.exif_transpose(image))


@pytest.mark.parametrize(
    "odd", [IMAGES[0], bits(16)[0], np.float32(IMAGES[0] / 255)], ids=["8 bits", "16 bits", "0 to 1"]
)
def test_one_file_in_other_units_is_named(odd):
    write(bits(12))
    tifffile.imwrite("d/odd.tif", odd)
    with pytest.raises(UserError, match=r"^odd\.tif"):
        pixels()
    assert np.array_equal(pixels(values=(0, 4095))[:12], IMAGES)


def test_recordings_are_not_images():
    np.save("a.npy", np.random.default_rng(0).normal(size=(20, 12, 1000)))
    with pytest.raises(UserError, match="recordings"):
        pixels("a.npy")
    assert pixels("a.npy", image_size="12x64").shape == (20, 12, 64)


def trained_on(images):
    np.save("a.npy", images)
    return api.train("a.npy", guide="none", preset="none", steps=1, batch_size=4)


@pytest.mark.parametrize("first", ["8 bits", "0 to 1", "16 bits"])
def test_the_usual_units_stand_in_for_each_other(first):
    model = trained_on(UNITS[first])
    for later in ("8 bits", "0 to 1", "16 bits"):
        assert torch.allclose(model.encode(UNITS[later]), model.encode(UNITS[first]), atol=1e-5)


def test_other_units_are_refused_in_every_kind_of_input():
    model = trained_on(bits(12))
    write(bits(16))
    assert torch.allclose(model.encode(IMAGES), model.encode(bits(12)), atol=1e-3)
    for attempt in (
        lambda: model.encode(bits(16)),
        lambda: model.edit("d/0.tif"),
        lambda: data_for(model.trained, "d"),
    ):
        with pytest.raises(UserError, match="takes 0 to 4095"):
            attempt()
    with pytest.raises(UserError, match="reach only 1,"):
        model.encode(UNITS["0 to 1"])


def test_a_dim_training_image_is_not_taken_for_other_units():
    (images := bits(12))[0] //= 100
    assert trained_on(images).encode(images[0]).isfinite().all()


def test_features_in_other_units_are_refused():
    np.save("v.npy", vectors := np.random.default_rng(0).normal(size=(40, 5)))
    model = api.train("v.npy", backbone="mlp-vae", guide="none", steps=1, batch_size=4)
    with pytest.raises(UserError, match="other units"):
        model.encode(vectors * 15 + 170)


def test_an_edit_keeps_twelve_bits_of_colour_and_no_data(gvae):
    write(np.concatenate([bits(12, COLOUR)]), photometric="rgb")
    model = api.train("d", guide="none", preset="none", steps=1, batch_size=4)
    (holed := np.float32(bits(12)[0]))[:4] = -9999
    tifffile.imwrite("holed.tif", holed)
    gvae("edit", model.path, "d/0.tif", "holed.tif", "--set", "z1=3")
    assert 3000 < tifffile.imread("edited/0.tif").max() < 4200
    assert (tifffile.imread("edited/holed.tif")[:4] == -9999).all()


def test_a_set_in_two_units_is_refused_whatever_their_shares():
    write([*bits(12)[:6], *bits(16)[6:]])
    np.savez("a.npz", x_train=IMAGES[:8], x_test=IMAGES[8:] / 255)
    for source in ("d", "a.npz"):
        with pytest.raises(UserError, match="nearly black"):
            pixels(source)


def test_a_model_of_deep_files_takes_its_own_output():
    write(bits(12))
    model = api.train("d", guide="none", preset="none", steps=1, batch_size=4)
    assert torch.allclose(model.encode(IMAGES / 255), model.encode(bits(12)), atol=1e-3)


def test_a_mask_is_not_taken_for_a_black_image():
    model = trained_on(255 * (mask := IMAGES % 2))
    assert torch.equal(model.encode(mask > 0), model.encode(255 * mask))
    with pytest.raises(UserError, match="reach only 1,"):
        model.encode(mask)


def test_a_window_clips_later_scans_and_spares_the_models_own_output():
    write(scans := UNITS["Hounsfield"])
    model = api.train("d", guide="none", preset="none", steps=1, batch_size=4, options={"data.values": [-100, 410]})
    shown = (scans[0].clip(-100, 410) + 100) / 510
    for later in (scans[0], shown, np.round(255 * shown).astype(np.uint8)):
        assert torch.allclose(model.encode(later), model.encode("d/0.tif"), atol=1e-3)
