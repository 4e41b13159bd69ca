"""Generated inputs for timing: their sizes matter, and not what they show."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

SIDE, CLASSES = 128, 10


def write_photographs(folder: Path, count: int) -> None:
    """`photos`, of JPEG files in a folder for each class, with `labels.csv`; and `photos.npy`, of them at 64 pixels."""
    random, rows = np.random.default_rng(count), []
    array = np.lib.format.open_memmap(folder / "photos.npy", "w+", np.uint8, (count, 64, 64, 3))
    for number in range(count):
        image = Image.fromarray(random.integers(60, 256, (6, 6, 3), np.uint8)).resize((SIDE, SIDE))
        radius, dark, name = random.uniform(15, 45), number // CLASSES % 2, f"kind{number % CLASSES}/{number}.jpg"
        ImageDraw.Draw(image).regular_polygon((64, 64, radius), 3 + number % CLASSES, fill=(240 - 200 * dark, 90, 90))
        (folder / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / "photos" / name, quality=90)
        array[number] = image.reduce(SIDE // 64)
        rows.append({"file": name, "dark": ("no", "yes")[dark], "radius": round(radius, 1)})
    pd.DataFrame(rows).to_csv(folder / "labels.csv", index=False)


def write_table(folder: Path, count: int) -> None:
    """`table.csv`: 30 features, of which some go with `sick`."""
    random = np.random.default_rng(count)
    sick = random.integers(2, size=count)
    features = random.normal(size=(count, 30)) + sick[:, None] * random.normal(size=30)
    table = pd.DataFrame(features.round(3), columns=[f"{chr(97 + at % 26)}_level{at * 7 % 31}" for at in range(30)])
    table.assign(sick=np.where(sick, "yes", "no")).to_csv(folder / "table.csv", index=False)
