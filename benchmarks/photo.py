"""For a run on photographs: its reconstructions beside PCA's, and how fast it edits files of 256 pixels.

python benchmarks/photo.py RUN
"""

import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import torch
from PIL import Image, ImageOps

from gvae_cli import api
from gvae_cli.api.datasets import data_for, own_config

FILES, SIDE, PCA_IMAGES = 1000, 256, 4000


def psnr(images: torch.Tensor, real: torch.Tensor) -> float:
    return float(-10 * (images - real).square().flatten(1).mean(1).log10().mean())


def reconstruction(model: api.Model) -> None:
    data, count = data_for(model.trained), len(model.names)
    train, held = data.examples(data.pick("train", PCA_IMAGES)).flatten(1), data.examples(data.splits[data.held_out])
    basis = torch.linalg.svd(train - (mean := train.mean(0)), full_matrices=False).Vh[:count]
    ours = psnr(model.trained.decode(model.trained.encode(held).mean), held)
    linear = psnr((held.flatten(1) - mean) @ basis.T @ basis + mean, held.flatten(1))
    print(f"Held-out PSNR with {count} components: gvae {ours:.2f} dB, PCA {linear:.2f} dB")


def speed(model: api.Model, folder: Path, suffix: str) -> None:
    """Of the first dial, on images that lack the value, so that every file is edited."""
    data, dial, source = data_for(model.trained), model.trained.dials[0], Path(own_config(model.trained).source)
    rows = data.pick("all", 4 * FILES)
    rows = rows[dial.read(model.trained.encode(data.chunks(rows)).mean[:, dial.slots]).numpy() == 0][:FILES]
    root = source if source.is_dir() else zipfile.Path(source)
    (inputs := folder / suffix).mkdir()
    for number, name in enumerate(data.ids_of(rows)):
        image = Image.open((root / name).open("rb"))
        ImageOps.crop(image, max(0, min(image.size) - SIDE) // 2).resize((SIDE, SIDE)).save(
            inputs / f"{number}.{suffix}"
        )
    value, started = dial.classes[1], time.perf_counter()
    results = model.edit_files(inputs, {dial.name: value}, out=folder / f"api-{suffix}").results
    in_python, started = time.perf_counter() - started, time.perf_counter()
    command = ["edit", model.path, inputs, "--set", f"{dial.name}={value}", "--out", folder / f"cli-{suffix}"]
    subprocess.run([sys.executable, "-m", "gvae_cli", *command], check=True, stdout=subprocess.DEVNULL)
    whole = time.perf_counter() - started
    rates = f"{len(rows) / in_python:.0f} a second, {len(rows) / whole:.0f} with start-up"
    print(f"{len(rows)} .{suffix} files: {rates}; {results}")


if __name__ == "__main__":
    model = api.load(sys.argv[1])
    reconstruction(model)
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("jpg", "png"):
            speed(model, Path(folder), suffix)
