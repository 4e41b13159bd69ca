import re
import socket
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from gvae_cli.api.request import request
from gvae_cli.engine.loop import Trainer
from gvae_cli.engine.parallel import World
from gvae_cli.engine.plan import make_plan

GVAE = [sys.executable, "-m", "gvae_cli"]
TINY = ["--steps", "2", "--batch-size", "8", "--device", "cpu"]
BLOCKS = {"square": (6, 6), "tall": (10, 3), "wide": (3, 10)}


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
            Image.fromarray(block(height, width, top, left)).save(root / name / f"{name}{i}.png")
    return root


def kind_of_block(images):
    """Judges [N, 1, 16, 16] by the proportions of the ink."""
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


def trainer_for(data, guide, options, world=None, **arguments):
    return Trainer(
        make_plan(request({"data": data} | arguments, guide, None, options, fresh=True)),
        world or World(torch.device("cpu")),
    )
