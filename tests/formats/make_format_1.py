"""Makes format-1.tar.xz: tiny runs on generated data, with what they gave. It runs under commit dbdce05 alone.

The runs that are only opened have their large matrices rounded to a few levels, so that the archive stays small.
What they give is recorded after that. Those that are resumed are as gvae wrote them.
"""

import os
import shutil
import signal
import tarfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from gvae_cli.engine.loop import Interrupted
from gvae_cli.engine.sources import data_for
from PIL import Image, ImageDraw
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from gvae_cli import api
from gvae_cli.api.training import Watcher

ARCHIVE, WORK = Path(__file__).with_name("format-1.tar.xz").resolve(), Path("/tmp/format-1")
SMALL = {"backbone.hidden": 8, "backbone.width": 16}
TABLE = {"data": "images", "labels": "labels.csv"}
BOTH = ["unsupervised", "supervised"]
RUNS = {
    "conv-vae": {"data": "images", "guide": "unsupervised", "options": SMALL},
    "ali-vae": {"data": "images", "backbone": "ali-vae", "guide": "supervised", "latent_dim": 5}
    | {"options": {"backbone.width": 0.125, "guide.supervised.inhibition": "confusion"}},
    "timm": {"data": "images", "backbone": "timm:test_convnext", "guide": "none", "options": SMALL},
    "neural-statistician": {"data": "glyphs", "backbone": "neural-statistician", "guide": "supervised"}
    | {"classes": "glyph000,glyph001,glyph002,glyph598,glyph599", "image_size": 8, "latent_dim": 6}
    | {"options": {"backbone.width": 4, "guide.supervised.embedding_dim": 4}},
    "stacked": TABLE | {"guide": BOTH, "attrs": "class,size,dark", "group": "subject", "steps": 60, "options": SMALL},
    "joint-vae": {"data": "images", "backbone": "mlp-vae", "objective": "joint-vae", "guide": "none"}
    | {"options": {"backbone.hidden": 8, "objective.categories": 3, "data.holdout": "validation"}},
    "vectors": {"data": "vectors.npz", "backbone": "mlp-vae", "guide": "supervised"}
    | {"options": {"backbone.hidden": 8, "guide.supervised.inhibition": "none"}},
    "unfinished": TABLE
    | {"guide": "supervised", "attrs": "size,dark", "latent_dim": 4}
    | {"options": SMALL | {"guide.supervised.inhibition": "confusion,erasure", "guide.supervised.adversary_width": 8}},
    "unfinished-sprites": {"data": "shapes", "guide": "unsupervised", "image_size": 16, "latent_dim": 6}
    | {"options": {"backbone.hidden": 16, "backbone.width": 16, "data.test_share": 0.0001}},
}


class Stopper(Watcher):
    def reported(self, report):
        if report.step == 4:
            os.kill(os.getpid(), signal.SIGTERM)


def write_data():
    random, rows = np.random.default_rng(0), ["file,size,dark,subject"]
    for i in range(90):
        kind, size, dark = ("disc", "box", "bar")[i % 3], random.uniform(2, 3.8), random.random() < 0.5
        image = Image.new("RGB", (8, 8), tuple(random.integers(120, 256, 3).tolist()))
        pen, height = ImageDraw.Draw(image), 1 if kind == "bar" else size
        draw = pen.ellipse if kind == "disc" else pen.rectangle
        draw((4 - size, 4 - height, 3 + size, 3 + height), "navy" if dark else "red")
        (folder := Path("images", kind)).mkdir(parents=True, exist_ok=True)
        image.save(folder / f"{i}.png")
        rows.append(f"{i}.png,{size:.2f},{'yes' if dark else 'no'},s{i // 3}")
    Path("labels.csv").write_text("\n".join(rows) + "\n")
    level = random.uniform(0, 10, 80)
    np.savez("vectors.npz", x=np.outer(level, [1, -2, 0, 50]) + random.normal(size=(80, 4)), level=level)


def round_matrices(path):
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    weights = load_file(path)
    for name, value in weights.items():
        if value.numel() > 1000 and value.dim() > 1:
            weights[name] = (value / (unit := 1.5 * value.std() + 1e-9)).round() * unit + 0.0
    save_file(weights, path, metadata)


def given(model):
    data = data_for(model.trained)
    x = data.examples(data.splits["test"][:4])
    if model.preprocess.arrays:
        x = np.load("vectors.npz")["x"][data.splits["test"][:4]]
    z = model.encode(x)
    results = {"x": x, "latents": z, "decoded": model.decode(z), "edited": model.edit(x, z1=1.0)}
    return results | {"sampled": model.sample(2), "names": model.names, "held_out": data.ids_of(data.splits["test"])}


def main():
    WORK.mkdir()
    os.chdir(WORK)
    write_data()
    for name, arguments in RUNS.items():
        folder, unfinished = Path("runs", name), name.startswith("unfinished")
        options = arguments["options"] | {"train.precision": "fp32", "train.log_every": 2}
        common = {"steps": 8, "batch_size": 8, "device": "cpu", "out": folder, "watcher": unfinished and Stopper()}
        with suppress(Interrupted):
            api.train(**common | arguments | {"options": options})
        if not unfinished and name != "vectors":
            round_matrices(folder / "ckpt.safetensors")
            (folder / "resume.safetensors").unlink()
        for extra in (".lock", "traversal.png"):
            (folder / extra).unlink(missing_ok=True)
        results = given(api.load(folder, "cpu"))
        if unfinished:
            results["resumed"] = api.train(resume=True, out=shutil.copytree(folder, "copy")).encode(results["x"])
            shutil.rmtree("copy")
        Path("gave").mkdir(exist_ok=True)
        np.savez(f"gave/{name}.npz", **{key: np.asarray(value) for key, value in results.items()})
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path)
    shutil.rmtree(WORK)


if __name__ == "__main__":
    main()
