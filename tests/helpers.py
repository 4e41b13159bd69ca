import copy
import functools
import json
import re
import socket
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageDraw
from safetensors.torch import load_file

from gvae_cli.api.request import request
from gvae_cli.config.plan import make_plan
from gvae_cli.training.loop import Trainer
from gvae_cli.training.parallel import World
from gvae_cli.training.vae_learner import VaeLearner

GVAE = [sys.executable, "-m", "gvae_cli"]
TINY = ["--steps", "2", "--batch-size", "8", "--device", "cpu"]
BLOCKS = {"square": (6, 6), "tall": (10, 3), "wide": (3, 10)}


@functools.cache
def seeded_resnet():
    import timm

    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return timm.create_model("resnet18", channels=(64, 128, 8, 8))


def untrained_resnet(_):
    return copy.deepcopy(seeded_resnet())


def block(height, width, top, left):
    image = np.zeros((16, 16), np.uint8)
    image[top : top + height, left : left + width] = 255
    return image


def write_blocks(root, per_class):
    """A folder a class of white blocks near the middle of a black square."""
    random = np.random.default_rng(0)
    for name, (height, width) in BLOCKS.items():
        (root / name).mkdir(parents=True)
        for i in range(per_class):
            top, left = (8 - side // 2 + random.integers(-2, 3) for side in (height, width))
            image = block(height, width, top, left)
            image[top, left : left + 2] -= np.array(divmod(i, 10), np.uint8)  # So that none is another's twin.
            Image.fromarray(image).save(root / name / f"{name}{i}.png")
    return root


def write_portraits(root, per_class):
    """A folder a class of colour images: a centred head, with or without a hat, before a mottled wall."""
    random = np.random.default_rng(0)
    for name in ("bare", "hat"):
        for i in range(per_class):
            wall = Image.fromarray(random.integers(90, 256, (3, 3, 3), np.uint8)).resize((64, 64))
            width, skin = random.uniform(13, 18), random.uniform(0.6, 1) * np.array([240, 190, 150])
            (pen := ImageDraw.Draw(wall)).ellipse((32 - width, 14, 32 + width, 58), tuple(skin.astype(int).tolist()))
            if name == "hat":
                pen.rectangle((12, 6, 52, 22), (10, 10, 40))
            save(wall.reduce(4), root / name / f"{name}{i}.png")
    return root


def framed(path):
    """uint8 [64, 80, 3]: a portrait at 48 pixels, within a margin, with a grain that no model of 16 pixels can hold."""
    image = np.pad(np.array(Image.open(path).resize((48, 48))), ((8, 8), (16, 16), (0, 0)), "edge")
    return (0.9 * image + np.random.default_rng(0).integers(0, 24, (64, 80, 1))).astype(np.uint8)


def wears_hat(images):
    """Reads [N, 3, 16, 16] by the darkness of the top."""
    return np.asarray(images)[:, :, 2:5, 4:12].mean((1, 2, 3)) < 0.3


def sprites(count=200, objects=1, jitter=8, side=4, size=32):
    """uint8 [count, size, size]: squares that stray up to `jitter` pixels from the centre."""
    random, images = np.random.default_rng(0), np.zeros((count, size, size), np.uint8)
    for image in images:
        for top, left in (size - side) // 2 + random.integers(-jitter, jitter + 1, (objects, 2)):
            image[top : top + side, left : left + side] = 255
    return images


def history(folder):
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def same_weights(a, b):
    first, second = (load_file(Path(folder) / "ckpt.safetensors") for folder in (a, b))
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def kind_of_block(images):
    """Reads [N, 1, 16, 16] by the proportions of the ink."""
    ink = np.asarray(images)[:, 0] > 0.5
    ratio = ink.any(2).sum(1) / np.maximum(ink.any(1).sum(1), 1)
    return np.where(ratio > 1.6, "tall", np.where(ratio < 0.625, "wide", "square"))


def save(array, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(path, **options)
    return path


def code_blocks(page, language):
    text = (Path(__file__).parents[1] / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def plan_for(data, guide=None, options=None, config=None, **arguments):
    return make_plan(request({"data": data} | arguments, guide, config, options or {}, fresh=True))


def trainer_for(data, guide, options, world=None, **arguments):
    return Trainer(plan_for(data, guide, options, **arguments), world or World(torch.device("cpu")), VaeLearner)


def bars(count, seed=0):
    """Arrays for an .npz: 16×16 bars of a `width` and a `brightness` that correlate at 0.9, `tall` or not."""
    random = np.random.default_rng(seed)
    first, second = np.clip(random.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], count).T, -2.5, 2.5)
    width, brightness, tall = 6 + 1.6 * first, 0.65 + 0.14 * second, random.integers(2, size=count)

    def profile(length):
        distance = np.abs(np.arange(16) - random.uniform(6.5, 8.5, (count, 1)))
        return np.clip(length[:, None] / 2 + 0.5 - distance, 0, 1)

    x = brightness[:, None, None] * profile(5.0 + 5 * tall)[:, :, None] * profile(width)[:, None]
    return {"x": x.astype(np.float32), "width": width, "brightness": brightness, "tall": tall.astype(float)}


def patients(count, seed=0, gaps=0.1):
    """A table in which `sick` raises `crp` and `fever` and brings a `rash`, and `age` raises `pressure`."""
    random = np.random.default_rng(seed)
    sick, age, noise = random.integers(2, size=count), random.integers(20, 80, count), random.normal(size=(4, count))
    features = {
        "crp": (20 + 12 * sick + 3 * noise[0]).round(1),
        "fever": (36.8 + 1.5 * sick + 0.4 * noise[1]).round(1),
        "pressure": (100 + 0.8 * age + 2 * noise[2]).round(),
        "height": (1.7 + 0.1 * noise[3]).round(2),
        "rash": np.where(random.random(count) < 0.05 + 0.9 * sick, "spots", random.choice(["clear", "dry"], count)),
    }
    table = pd.DataFrame(features).mask(random.random((count, 5)) < gaps * np.array([1, 1, 0, 1, 1]))
    table.insert(0, "patient_id", [f"P{seed}-{number:03}" for number in range(count)])
    return table.assign(sick=np.where(sick, "yes", "no"), age=age)


def measure_bars(images):
    """Reads [N, 1, 16, 16] from the pixels."""
    x = np.asarray(images)[:, 0]
    brightness = np.sort(x.reshape(len(x), -1))[:, -4:].mean(1)
    return {
        "brightness": brightness,
        "width": x[:, 7:9].sum(2).mean(1) / brightness,
        "tall": x.max(2).sum(1) / brightness > 7.5,
    }
