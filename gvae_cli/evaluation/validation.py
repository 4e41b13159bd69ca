"""Measures a network while it trains, on the validation split and on a fixed sample of training images."""

import time
from collections import defaultdict

import numpy as np
import torch

from gvae_cli.config.plan import TRAINED_PER_VALIDATED, Plan
from gvae_cli.core import Batch, Results
from gvae_cli.core.gaps import squared_errors
from gvae_cli.data.batches import Batches
from gvae_cli.evaluation.heldout import agreement, labelled_dials, read_dial
from gvae_cli.model.devices import seed_all
from gvae_cli.model.guided_vae import GuidedVae

FEWEST = 8
CLEAR_SHARE, CLEAR_CHANGES = 0.02, 3
"""A rise in the validation loss is clear at this share of it, or at this many of its usual changes."""


class Validator:
    """Batches, noise and the parts' schedules are the same each time, so that only the network differs."""

    def __init__(self, plan: Plan, network: GuidedVae, device: torch.device, batch_size: int) -> None:
        self.plan, self.network, self.device, self.batch_size = plan, network, device, batch_size
        self.batches = Batches(plan.data, plan.spec, plan.config.data, device, room=0)
        self.images = min(len(plan.data.splits["validation"]), plan.config.data.validation_limit)
        if plan.steps:  # A very short run can't afford them all, even once.
            trained = plan.steps * plan.config.train.batch_size * plan.spec.set_size
            self.images = min(self.images, max(trained // TRAINED_PER_VALIDATED, FEWEST * plan.spec.set_size))

    @property
    def usable(self) -> bool:
        """A loss may compare examples with each other, so it needs two."""
        if not self.plan.config.data.validation_share:
            return False
        first = next(self.batches.once(self.plan.data, "validation", self.images, self.batch_size), None)
        return first is not None and len(first.x) > 1

    def __call__(self) -> dict[str, float]:
        started, measured = time.perf_counter(), dict[str, float]()
        fewer = max(self.images // 2, min(self.images, 50))
        for prefix, split, most in (("val", "validation", self.images), ("train", "train", fewer)):
            seed_all(self.device, self.plan.config.seed)
            batches = list(self.batches.once(self.plan.data, split, most, self.batch_size))
            measured |= {f"{prefix}_{name}": value for name, value in self.measure(batches).items()}
        return measured | {"val_seconds": round(time.perf_counter() - started, 3)}

    def losses(self, batch: Batch) -> dict[str, float]:
        """At the end of every schedule. Gradients stay on, since a part's loss may take some."""
        terms, _ = self.network(batch, torch.ones((), device=self.device))
        values = dict(zip(terms, torch.stack(list(terms.values())).tolist(), strict=True))
        return values | {"loss": sum(values.values())}

    def measure(self, batches: list[Batch]) -> dict[str, float]:
        network, found, means = self.network, defaultdict[str, float](float), []
        sets = sum(len(batch.x) for batch in batches)
        for batch in batches:
            images, values = batch.x.flatten(0, 1), self.losses(batch)
            with torch.no_grad(), network.precision(images):
                means.append(network.encode(images).mean.float())
                values["squared_error"] = float(squared_errors(network.rebuilt(batch, means[-1]), images).mean())
            for name, value in values.items():
                found[name] += value * len(batch.x) / sets
        z = torch.cat(means)[:: self.plan.spec.set_size].cpu().numpy()
        for dial in labelled_dials(network.dials()):
            labels = torch.cat([batch.labels[dial.name] for batch in batches]).cpu().numpy()
            if (known := ~np.isnan(labels)).any():
                scores = agreement(read_dial(dial, z[known]), labels[known], not dial.classes)
                found |= {f"{metric}/{dial.name}": value for metric, value in scores.items()}
        return found | {"images": sets * self.plan.spec.set_size}


def validator_for(plan: Plan, network: GuidedVae, device: torch.device, processes: int = 1) -> Validator | None:
    validator = Validator(plan, network, device, plan.config.train.batch_size // processes)
    return validator if validator.usable else None


def overfitting(history: list[Results]) -> Results | None:
    """Where the validation loss was lowest, if the run then went on to overfit."""
    if not (lines := [line for line in history if {"val_loss", "train_loss"} <= line.keys()]):
        return None
    best, last = min(lines, key=lambda line: line["val_loss"]), lines[-1]
    if not last["train_loss"] < best["train_loss"]:
        return None
    usual = np.median(np.abs(np.diff([line["val_loss"] for line in lines[len(lines) // 2 - 1 :]])))
    if last["val_loss"] - best["val_loss"] <= min(CLEAR_SHARE * abs(best["val_loss"]), CLEAR_CHANGES * usual):
        return None
    return {"step": best["step"], "lowest": best["val_loss"], "last": last["val_loss"]}
