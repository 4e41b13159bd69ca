"""The learning curve of one of Table 5's published rows, on the validation alphabets.

python benchmarks/table5_curve.py "Neural Statistician" STEPS [KEY=VALUE ...]
"""

import sys
import time
from pathlib import Path

import torch

from gvae_cli.config.settings import merged, nested, parse_option
from gvae_cli.data.load import load_data
from gvae_cli.evaluation.tasks import Task
from gvae_cli.reproduce import experiment
from gvae_cli.reproduce.jobs import job_for

POINTS = 6
"""Each has twice the steps of the one before."""

if __name__ == "__main__":
    row, steps, device = sys.argv[1], int(sys.argv[2]), torch.device("cpu")
    options = [("data.holdout", "validation"), ("train.steps", steps), *map(parse_option, sys.argv[3:])]
    lines = experiment.find("table5")["table5"].lines("fast", 1, merged(*(nested(*pair) for pair in options)))
    trainer = job_for(next(line for line in lines if line.name == row).runs[0], load_data, Path(), device).trainer()
    network, task = trainer.learner.network, Task(trainer.plan.data, "vinyals", [20], [1, 5], 200, seed=0)
    seconds, images = 0.0, trainer.config.batch_size * trainer.plan.spec.set_size
    for stop in (steps >> halvings for halvings in reversed(range(POINTS))):
        started = time.perf_counter()
        network.train()
        while trainer.schedule.step < stop:
            trainer.take_step()
        seconds += time.perf_counter() - started
        network.eval()
        with torch.no_grad():
            one, five = (cell["accuracy"] for cell in task.score(getattr(network, "backbone", network), device))
        epochs = stop * images / trainer.plan.spec.size
        print(
            f"{stop:,} steps, {epochs:.0f} epochs, {seconds:.0f} s: 20-way 1-shot {one:.1%}, 5-shot {five:.1%}",
            flush=True,
        )
