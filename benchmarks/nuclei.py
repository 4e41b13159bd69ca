"""A continuous dial on photographs, whose truth can be measured: the darkly stained area of a white blood cell.

python benchmarks/nuclei.py CELLS RUN. The run is trained if it is not there.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from gvae_cli import api
from steps import misses

SIDE, DARK = 200, 70


def area(image: np.ndarray) -> int:
    """Of [H, W, 3] in 8 bits. So little green is left in the nucleus, and in a basophil's granules."""
    return int((image[..., 1] < DARK).sum())


def read(path: Path) -> np.ndarray:
    image = Image.open(path)
    return np.array(ImageOps.crop(image, (min(image.size) - SIDE) // 2))


if __name__ == "__main__":
    cells, run = map(Path, sys.argv[1:])
    areas = pd.Series({path.name: area(read(path)) for path in sorted(cells.glob("*.jpg"))}, name="nucleus")
    model = api.load(run) if run.exists() else api.train(cells, areas, crop=SIDE, out=run)
    names = model.predict(split="test")["id"]
    for size in (0.5, 1):
        found = []
        for step in (size * areas.std(), -size * areas.std()):
            edited = model.edit([cells / name for name in names], nucleus=f"+={step}")
            after = np.array([area(255 * each.permute(1, 2, 0).numpy()) for each in edited])
            before = np.array([area(np.array(Image.open(cells / name))) for name in names])
            found += [*misses(before, after, step, (areas.min(), areas.max()))]
        print(f"nucleus ±{size} SD: the median miss is {np.median(found):.1%} of the step, over {len(found)} edits")
