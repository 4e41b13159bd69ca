"""Runs docs/tutorial.md as it is written, with a shorter budget."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from helpers import code_blocks


def test_the_tutorial(gvae):
    exec(code_blocks("tutorial.md", "python")[0], {})
    for line in "".join(code_blocks("tutorial.md", "sh")).replace("\\\n", "").splitlines():
        program, command, *words = shlex.split(line)
        assert program == "gvae"
        gvae(command, *words, *(["--steps", "300", "--batch-size", "32"] if command == "train" else []))

    truth, latents = pd.read_csv("labels.csv", index_col="file"), pd.read_csv("latents.csv", index_col="id")
    assert latents["z1_radius"].corr(truth["radius"]) > 0.9
    areas = [np.array(Image.open(path)).sum() / 255 for path in Path("edited").iterdir()]
    assert abs(np.sqrt(np.median(areas) / np.pi) - 8) < 1
    assert "Dial: radius" in Path("report.html").read_text()
