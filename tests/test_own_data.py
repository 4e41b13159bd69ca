"""Arrays, archives and CelebA; editing; and what goes wrong on disks."""

import errno
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from gvae_cli import api
from gvae_cli.core import UserError
from gvae_cli.data.config import DataConfig
from gvae_cli.data.load import load_data
from gvae_cli.data.readers import archive
from helpers import TINY, block, kind_of_block, save

IMAGES = np.stack([block(4, 4, i % 12, i // 12) for i in range(129)])


def load(source, **settings):
    return load_data(DataConfig(source=str(source), **settings))


def everything(data):
    return data.examples(data.splits["all"])


@pytest.mark.parametrize(
    "array", [IMAGES, IMAGES / 255, IMAGES > 0, IMAGES * 1.0, IMAGES[..., None], IMAGES[:, None] * 8.0 - 1000]
)
def test_arrays_in_any_units_give_the_same_images(array):
    np.save("a.npy", array)
    assert torch.equal(everything(load("a.npy")), torch.tensor(IMAGES[:, None] / 255).float())


def test_physical_units_are_kept_in_the_checkpoint():
    np.savez("scans.npz", x=IMAGES * 8.0 - 1000, sick=np.arange(129) % 2)
    model = api.train("scans.npz", guide="supervised", steps=2)
    assert torch.allclose(
        model.encode(IMAGES[:2] * 8.0 - 1000), model.trained.encode(torch.tensor(IMAGES[:2, None] / 255).float()).mean
    )
    assert -1000 < model.sample(1, {"sick": True}).median() < -100


def test_vectors_train_edit_and_plot(gvae):
    random = np.random.default_rng(0)
    level = random.uniform(0, 10, 400)
    np.savez("v.npz", x=np.outer(level, [1, -2, 0, 50]) + random.normal(size=(400, 4)) * [0.1, 0.1, 1, 0], level=level)
    assert "Model: feature-vae" in gvae("train", "--data", "v.npz", *TINY).stdout
    assert "feature-vae" in gvae("train", "--data", "v.npz", "--backbone", "conv-vae", *TINY, code=2).stderr
    model = api.train(
        "v.npz", backbone="mlp-vae", guide="supervised", steps=400, batch_size=32, options={"backbone.hidden": 32}
    )
    np.save("one.npy", [[2.0, -4, 0, 100]])
    gvae("edit", model.path, "one.npy", "--set", "level=7", "--out", "edited")
    assert np.load("edited/one.npy")[0, 3] == pytest.approx(350, abs=40)
    assert Image.open(model.path.with_name("traversal.png")).width > 1000


def test_bad_arrays():
    np.save("nan.npy", np.full((3, 8, 8), np.nan))
    np.save("objects.npy", np.array([{}, {}]), allow_pickle=True)
    np.savez("two.npz", a=IMAGES, b=IMAGES)
    for name, message in {
        "nan.npy": "NaN",
        "objects.npy": "not a NumPy array of numbers",
        "two.npz": "data.array",
    }.items():
        with pytest.raises(UserError, match=message):
            load(name)


def test_a_zip_gives_what_its_folder_does(blocks):
    zipped, folder = load(shutil.make_archive("blocks", "zip", blocks.parent)), load(blocks)
    assert torch.equal(everything(zipped), everything(folder))
    assert zipped.columns["class"].classes == folder.columns["class"].classes


def test_bad_archives(monkeypatch):
    Path("page.zip").write_text("<html>Sign in</html>")
    with pytest.raises(UserError, match=r"page\.zip is damaged, or is not a zip"):
        load("page.zip")
    monkeypatch.setattr(archive, "ALWAYS_ALLOWED", 1000)
    with zipfile.ZipFile("swollen.zip", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("a.png", bytes(2_000_000))
    with pytest.raises(UserError, match="200 times"):
        load("swollen.zip")


@pytest.mark.parametrize(
    ("images", "attributes", "partition"),
    [
        ("Img/img_align_celeba", "Anno/list_attr_celeba.txt", "Eval/list_eval_partition.txt"),
        ("celeba/img_align_celeba", "celeba/list_attr_celeba.txt", "celeba/list_eval_partition.txt"),
        ("img_align_celeba/img_align_celeba", "list_attr_celeba.csv", "list_eval_partition.csv"),
    ],
    ids=["authors", "torchvision", "kaggle"],
)
def test_celeba_layouts(tmp_path, monkeypatch, images, attributes, partition):
    monkeypatch.setenv("GVAE_DATA", str(tmp_path))
    face = np.zeros((218, 178, 3), np.uint8)
    face[16:202] = 200
    rows = [("000001.jpg", 1, -1, 0), ("000002.jpg", -1, 1, 0), ("000003.jpg", 1, 1, 1), ("000004.jpg", -1, -1, 2)]
    lists = {
        attributes: "4\nMale Smiling \n" + "".join(f"{n} {a:2} {b:2}\n" for n, a, b, _ in rows),
        partition: "".join(f"{n} {side}\n" for n, _, _, side in rows),
        "list_attr_celeba.csv": "image_id,Male,Smiling\n" + "".join(f"{n},{a},{b}\n" for n, a, b, _ in rows),
        "list_eval_partition.csv": "image_id,partition\n" + "".join(f"{n},{side}\n" for n, _, _, side in rows),
    }
    for number, (name, *_) in enumerate(rows):
        save(face + 10 * number, tmp_path / "celeba" / images / name, quality=95)
    for name in (attributes, partition):
        (path := tmp_path / "celeba" / name).parent.mkdir(exist_ok=True)
        path.write_text(lists[name])
    data = load("celeba")
    assert data.columns["Smiling"].values.tolist() == [0, 1, 1, 0]
    assert (data.splits["train"].tolist(), data.ids_of(data.splits["test"])) == ([0, 1], ["000004.jpg"])
    assert everything(data).shape == (4, 3, 64, 64)
    assert everything(data).min() > 0.7


def test_edit_keeps_names_and_never_overwrites(gvae, guided, blocks):
    shutil.copytree(blocks / "tall", "in/deep")
    gvae("edit", guided.path, "in", "--set", "class=wide", "--out", "out")
    edited = np.stack([np.array(Image.open(f"out/deep/tall{i}.png"))[None] / 255 for i in range(100)])
    assert (kind_of_block(edited) == "wide").mean() > 0.7
    for source, out, message in [
        ("in/deep/tall0.png", "in/deep", "one of the inputs"),
        ("in", "in/x", "mix"),
    ]:
        assert message in gvae("edit", guided.path, source, "--set", "class=wide", "--out", out, code=2).stderr
    Path("in/deep/zz.png").write_text("cut")
    assert "zz.png" in gvae("edit", guided.path, "in", "--set", "class=wide", "--out", "none", code=2).stderr
    assert not Path("none").exists()


def test_stacked_guides_give_both_kinds_of_dial(blocks):
    model = api.train(blocks, guide=["unsupervised", "supervised"], deform="rotation,x", steps=2, batch_size=8)
    assert model.names[:4] == ["z1_rotation", "z2_x", "z3_class_square", "z4_class_tall"]
    assert model.sample(2, {"rotation": 20, "class": "tall"}).shape == (2, 1, 16, 16)


def test_a_full_disk_loses_nothing(gvae, guided, monkeypatch):
    gvae("traverse", guided.path)
    before = Path("traversal.png").read_bytes()

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    assert "traversal.png: No space left" in gvae("traverse", guided.path, "--seed", "1", code=2).stderr
    assert [path.read_bytes() for path in Path().glob("*.png")] == [before]
