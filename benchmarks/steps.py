"""How near a relative edit lands, as a share of its step, for each continuous dial of a run.

python benchmarks/steps.py RUN
"""

import sys

import numpy as np

from gvae_cli import api
from gvae_cli.api.datasets import data_for
from gvae_cli.evaluation.edits import Edits
from gvae_cli.model.counterfactual import counterfactual


def misses(before: np.ndarray, after: np.ndarray, step: float, span: tuple[float, float]) -> np.ndarray:
    """Of the examples that the step leaves within the training range."""
    return np.abs((after - before) / step - 1)[(span[0] <= before + step) & (before + step <= span[1])]


if __name__ == "__main__":
    trained = api.load(sys.argv[1]).trained
    edits = Edits(trained, data_for(trained))
    for dial in (each for each in trained.settable_dials if each.attribute and not each.classes):
        attribute = edits.attributes[dial.name]
        for size in (0.5, 1):
            own, apart = [], []
            for step in (size * attribute.std, -size * attribute.std):
                edited = counterfactual(trained, edits.start, {dial.name: f"+={step}"})
                read = (dial.read(z[:, dial.slots]).numpy() for z in (edits.start.z, trained.encode(edited).mean))
                own += [*misses(*read, step, attribute.span)]
                apart += [*misses(edits.on_real[dial.name], edits.classifier(edited)[dial.name], step, attribute.span)]
            how = edits.classifier.method(dial.name)
            print(f"{dial.name} ±{size} SD: {np.median(own):.1%} by the dial, {np.median(apart):.1%} apart ({how})")
