"""Images with any number of channels, and the volumes that are none."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch

from gvae_cli import api
from gvae_cli.core import UserError
from gvae_cli.render import pictures
from helpers import TINY, plan_for

RANDOM = np.random.default_rng(0)
TAGS = {
    "pages": {"photometric": "minisblack", "metadata": None},
    "imagej": {"imagej": True, "metadata": {"axes": "CYX", "Labels": list("abcde")}},
    "ome": {"ome": True, "metadata": {"axes": "CYX", "Channel": {"Name": list("abcde")}}},
    "planar": {"photometric": "minisblack", "planarconfig": "separate", "compression": "zlib"},
}


def stacks(count, channels=5):
    """uint16 [N, C, 16, 20], and whether each has a spot in its second channel, which is far dimmer than the rest."""
    spotted, x = RANDOM.integers(2, size=count), RANDOM.uniform(0.2, 0.3, (count, channels, 16, 20))
    x[:, :, :, :3] += RANDOM.uniform(0, 0.6, (count, channels, 1, 1))
    x[:, 1, 5:11, 8:14] += 0.6 * spotted[:, None, None]
    return (x * np.where(np.arange(channels) == 1, 250, 60_000)[:, None, None]).astype(np.uint16), spotted


def write(images, folder="d", **tags):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images):
        tifffile.imwrite(f"{folder}/{number}.tif", image, **tags)


@pytest.fixture(scope="module")
def stained(tmp_path_factory):
    root, (x, spotted) = tmp_path_factory.mktemp("stained"), stacks(200)
    for name, own in (("plain", x[spotted == 0]), ("spotted", x[spotted == 1])):
        write(own, root / "d" / name, **TAGS["imagej"])
    options = {"backbone.width": 16, "train.perceptual": 0, "train.regularisation": [0.5, 0.5]}
    return api.train(
        root / "d", guide="supervised", latent_dim=8, steps=200, batch_size=32, options=options, out=root / "run"
    )


@pytest.mark.parametrize("channels", [2, 4, 7])
def test_arrays_and_pages_give_the_same_images_with_a_range_for_each_channel(channels):
    x, _ = stacks(12, channels)
    write(x, **TAGS["pages"])
    np.save("first.npy", x)
    np.save("last.npy", np.moveaxis(x, 1, 3))
    files, *arrays = (plan_for(each).data.examples(np.arange(12)) for each in ("d", "first.npy", "last.npy"))
    assert files.shape == (12, channels, 16, 20)
    assert all(torch.allclose(files, each, atol=1 / 255) for each in arrays)
    assert files.amax((0, 2, 3)).min() > 0.5


@pytest.mark.parametrize("channels", [2, 4])
def test_the_defaults_train_on_them(gvae, channels):
    x, spotted = stacks(120, channels)
    np.savez("a.npz", x=x, spotted=spotted)
    assert "perceptual" in gvae("train", "--data", "a.npz", "--attrs", "spotted", "--preset", "photo", *TINY).stderr


@pytest.mark.parametrize("kind", TAGS)
def test_an_edited_stack_keeps_its_layout_and_tags(gvae, stained, kind):
    x, spotted = stacks(8)
    write(plain := x[spotted == 0], **TAGS[kind])
    gvae("edit", stained.path, "d", "--set", "class=spotted", "--out", "out")
    with tifffile.TiffFile("d/0.tif") as old, tifffile.TiffFile("out/0.tif") as new:
        assert (new.series[0].axes, new.imagej_metadata, new.ome_metadata) == (
            old.series[0].axes,
            old.imagej_metadata,
            old.ome_metadata,
        )
        edited = new.asarray()
    assert (edited.shape, edited.dtype) == (plain[0].shape, np.uint16)
    change = (edited.astype(float) - plain[0])[:, 6:10, 9:13].mean((1, 2)) / [60_000, 250, 60_000, 60_000, 60_000]
    assert change[1] > 0.25 > 2 * np.abs(np.delete(change, 1)).max()


def test_it_is_drawn_a_channel_to_a_row(gvae, stained):
    panel = pictures.by_channel(pictures.Panel("", x := torch.rand(2, 3, 5, 16, 20)))
    assert panel.labels == [f"channel {number}" for number in range(1, 6)] * 2
    assert torch.equal(panel.images[6][:, 0], x[1, :, 1])
    assert stained.traverse(1, rows=1).height > 5 * 64
    gvae("sample", stained.path, "-n", 1, "--out", "drawn")
    assert stained.encode("drawn/00000.tif").shape == (1, 8)


def test_other_channels_than_the_models_are_refused(stained, guided):
    write(stacks(1, 4)[0], **TAGS["pages"])
    for model, example in ((stained, "d/0.tif"), (guided, "d/0.tif"), (stained, np.zeros((2, 16, 20)))):
        with pytest.raises(UserError, match="channel"):
            model.encode(example)
    write(stacks(3)[0], "d/more", **TAGS["pages"])
    with pytest.raises(UserError, match=r"^0\.tif has 4 channels, where 5"):
        plan_for("d")


@pytest.mark.parametrize(
    ("path", "save"),
    [
        ("v.npy", lambda path: np.save(path, np.zeros((4, 2, 8, 8, 8)))),
        ("v.npy", lambda path: np.save(path, np.zeros((4, 24, 32, 32)))),
        ("v.nii.gz", Path.touch),
        ("d/1.dcm", Path.touch),
        ("d/IM0001", lambda path: path.write_bytes(bytes(128) + b"DICM")),
        ("d/1.tif", lambda path: tifffile.imwrite(path, stacks(1)[0][0], imagej=True, metadata={"axes": "ZYX"})),
        ("d/1.tif", lambda path: tifffile.imwrite(path, stacks(1, 30)[0][0])),
    ],
)
def test_a_volume_is_refused_with_what_to_convert_it_to(gvae, path, save):
    Path("d").mkdir()
    save(Path(path))
    assert "as 16-bit PNG or TIFF" in gvae("train", "--data", path.partition("/")[0], code=2).stderr


def test_many_channels_can_be_vouched_for():
    np.save("v.npy", RANDOM.random((12, 8, 8, 24)))
    assert plan_for("v.npy", options={"data.channels": 24}).spec.shape == (24, 8, 8)
