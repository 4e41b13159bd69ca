"""Runs docs/tutorial.md as it is written, on a few of its cells and with a shorter budget."""

import shlex
import zipfile
from pathlib import Path

import pandas as pd
from PIL import Image

from helpers import code_blocks


def test_the_tutorial(gvae, real_data):
    folder = real_data("cells")
    table = pd.read_csv(folder / "cells_small.csv").head(100)
    with zipfile.ZipFile(folder / "cells_small.zip") as archive:
        Path("cells").mkdir()
        for name in table["file"]:
            Path("cells", Path(name).name).write_bytes(archive.read(name))
    table.assign(file=[Path(name).name for name in table["file"]]).to_csv("labels.csv", index=False)
    short = ["--steps", "30", "--batch-size", "16", "--image-size", "24", "--opt", "train.perceptual=0"]
    for line in "".join(code_blocks("tutorial.md", "sh")).replace("\\\n", "").splitlines():
        program, command, *words = shlex.split(line)
        assert program == "gvae"
        gvae(command, *words, *(short if command == "train" else []))

    assert pd.read_csv("latents.csv").columns[1] == "z1_cell_size_small"
    assert "cell_shape_prob_round" in pd.read_csv("predictions.csv")
    assert len(pd.read_csv("edited/edits.csv")) == 100
    assert {Image.open(path).size for path in Path("edited").glob("*.jpg")} == {(200, 200)}
    assert "Dial: cell_size" in Path("report.html").read_text()
