"""Generated characters: a few curved strokes each, redrawn with an unsteady hand."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from gvae_cli.data.column import Column
from gvae_cli.data.config import DataConfig, Preprocess
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.readers.builtin import characters, head_and_tail, resized

CLASSES, TRAINING_CLASSES, DRAWINGS = 600, 450, 20
CANVAS = 84


@cache
def drawings() -> np.ndarray:
    """uint8 [CLASSES · DRAWINGS, 1, 28, 28], with ink as 255."""
    random = np.random.default_rng(0)
    t = np.linspace(0, 1, 12)[:, None]
    bezier = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    images = []
    for _ in range(CLASSES):
        strokes = random.uniform(-0.38, 0.38, (random.integers(2, 5), 4, 2))
        shaky = strokes + random.normal(0, 0.03, (DRAWINGS, *strokes.shape))
        slanted = shaky @ (np.eye(2) + random.normal(0, 0.07, (DRAWINGS, 1, 2, 2)))
        placed = slanted + 0.5 + random.normal(0, 0.03, (DRAWINGS, 1, 1, 2))
        for drawing in CANVAS * bezier @ placed:
            image = Image.new("L", (CANVAS, CANVAS))
            pen = ImageDraw.Draw(image)
            for stroke in drawing:
                pen.line(stroke.flatten().tolist(), 255, 3)
            images.append(np.array(image.reduce(3)))
    return np.stack(images)[:, None]


def read(config: DataConfig, like: Preprocess | None) -> Dataset:
    preprocess = characters(config, like)
    store = resized(drawings(), preprocess)
    names = tuple(f"glyph{i:03d}" for i in range(CLASSES))
    columns = {"character": Column(np.arange(CLASSES, dtype=np.float64).repeat(DRAWINGS), names)}
    splits = head_and_tail(TRAINING_CLASSES * DRAWINGS, len(store))
    if config.holdout == "validation":
        splits["train"], splits["validation"] = np.split(splits["train"], [(TRAINING_CLASSES - 75) * DRAWINGS])
    turns = 8 if preprocess.shape[1] == preprocess.shape[2] else 1
    return Dataset("glyphs", store, preprocess, columns, ("character",), splits=splits, turns=turns)
