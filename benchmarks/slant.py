"""Checks a model's slant dial against the slant measured from MNIST's pixels.

slant.py correlate RUN   each latent's correlation with slant, on the test images
slant.py table FILE      write continuous slant labels for a tenth of the training images
slant.py check RUN       how well the dial called `slant` reads and sets it, on the test images
"""

import sys

import numpy as np
import pandas as pd
import torch

from gvae_cli import api
from gvae_cli.data.config import DataConfig
from gvae_cli.data.load import load_data
from gvae_cli.data.moments import slant


def main(action: str, path: str) -> None:
    data = load_data(DataConfig(source="mnist"))
    if action == "table":
        rows = np.sort(data.pick("train", 6000))
        pd.DataFrame({"id": rows, "slant": slant(data.examples(rows))}).to_csv(path, index=False, float_format="%.2f")
        return
    model, images = api.load(path), data.examples(data.splits["test"])
    truth, z = slant(images), model.encode(images)
    if action == "correlate":
        for name, value in zip(model.names, np.corrcoef(truth, z.T)[0, 1:], strict=True):
            print(f"{name}: {value:+.3f}")
        return
    dial = model.dials["slant"]
    read = dial.offset + dial.unit * z[:, dial.slots[0]]
    print(f"R² of the dial's reading: {1 - (read - truth).square().mean() / truth.var():.3f}")
    for degrees in (-20, -10, 0, 10, 20, 30):
        miss = torch.median((slant(model.edit(images, slant=degrees)) - degrees).abs())
        print(f"--set slant={degrees}: median miss {miss:.2f}°")


if __name__ == "__main__":
    main(*sys.argv[1:])
