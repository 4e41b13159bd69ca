"""Runs the measurements that suit a checkpoint and its data."""

import logging
from collections.abc import Sequence

import numpy as np

from gvae_cli.core import Results, UserError
from gvae_cli.core.errors import choose
from gvae_cli.data.dataset import Dataset
from gvae_cli.evaluation import disentanglement, heldout
from gvae_cli.evaluation.audit import audit
from gvae_cli.evaluation.classifier import MOST_CLASSES
from gvae_cli.evaluation.information import shared_information
from gvae_cli.evaluation.leakage import leakage
from gvae_cli.evaluation.probes import classification_errors
from gvae_cli.model.trained import Trained

log = logging.getLogger(__name__)

METRICS = ("elbo", *disentanglement.METRICS, "probes", "audit")
PROBE_IMAGES, PROBE_TRAINING_IMAGES = 10_000, 60_000


def wanted_metrics(names: Sequence[str], known: Sequence[str] = METRICS) -> list[str]:
    """`disentanglement` stands for its five metrics, and no names at all for everything."""
    chosen = {choose("metric", name, [*known, "disentanglement"]) for name in names} or set(known)
    return [
        name for name in known if name in chosen or ("disentanglement" in chosen and name in disentanglement.METRICS)
    ]


class Suite:
    def __init__(self, trained: Trained, data: Dataset) -> None:
        self.trained, self.data = trained, data
        self.rows = data.pick(data.held_out, disentanglement.TRAIN + disentanglement.TEST)
        if not len(self.rows):
            why = f": the model met {len(data.trained_on):,}, or their subjects, in training" * bool(
                len(data.trained_on)
            )
            raise UserError(f"'{data.name}' has no held-out images to measure on{why}.")
        self.means = trained.encode(data.chunks(self.rows)).mean.numpy()
        self.skipped: dict[str, str] = {}

    def factors(self, least: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Means, and the generating factors or else the labels, of the held-out images that have them all."""
        labels = {name: each.values for name, each in self.data.columns.items() if len(each.classes) <= MOST_CLASSES}
        found = self.data.factors or (labels if len(labels) >= least else {})
        known = ~np.isnan(np.stack([np.zeros(len(self.rows)), *(each[self.rows] for each in found.values())])).any(0)
        return self.means[known], {name: values[self.rows][known] for name, values in found.items() if known.any()}

    def disentanglement(self, wanted: list[str]) -> Results | None:
        codes, factors = self.factors(least=2)
        if not factors:
            self.skipped |= dict.fromkeys(
                wanted, "the data has no known factors, and fewer than two labels to stand for them"
            )
            return None
        whole = [values[self.data.splits["all"]] for values in self.data.factors.values()]
        grid = bool(whole) and disentanglement.is_full_grid(
            np.stack([disentanglement.levels(each) for each in whole], 1)
        )
        result = disentanglement.score(codes, factors, wanted, grid)
        self.skipped |= result.pop("skipped")
        return result

    def heat_map(self) -> Results | None:
        codes, factors = self.factors(least=1)
        if not factors or len(codes) < disentanglement.LEAST_IMAGES:
            return None
        shares = shared_information(codes, list(factors.values()))
        return {"latents": self.trained.columns[: len(shares)], "factors": list(factors), "shares": shares.tolist()}

    def probes(self, wanted: Sequence[str] = ("all", "guided", "remaining")) -> Results | None:
        data, guided = self.data, self.trained.guided
        name = data.class_name or next((name for name, each in data.columns.items() if each.classes), None)
        if name is None or len(data.columns[name].classes) > 100:
            self.skipped["probes"] = "they need an attribute with 2 to 100 classes; for more, use gvae fewshot"
            return None
        labels, train = data.columns[name].values, data.pick("train", len(data.store))
        train = train[~np.isnan(labels[train])][:PROBE_TRAINING_IMAGES]
        test = np.flatnonzero(np.isin(labels[self.rows], labels[train]))[:PROBE_IMAGES]
        if not (len(test) and data.columns[name].varies(train)):
            self.skipped["probes"] = "no scored image has a class that the others have"
            return None
        fitted, scored = self.trained.encode(data.chunks(train)).mean.numpy(), self.means[test]
        parts = {"all": slice(None)} | (
            {"guided": slice(guided), "remaining": slice(guided, None)} if 0 < guided < fitted.shape[1] else {}
        )
        errors = {
            part: classification_errors((fitted[:, own], labels[train]), (scored[:, own], labels[self.rows[test]]))
            for part, own in parts.items()
            if part in wanted
        }
        about = {
            "linear": "logistic regression",
            "nonlinear": "MLP",
            "train_images": len(train),
            "test_images": len(test),
        }
        return {"attribute": name, "errors": errors} | about

    def audit(self) -> Results | None:
        trained, data = self.trained, self.data
        if not trained.settable_dials:
            self.skipped["audit"] = "the model has no guided dial that can be set"
        result = audit(trained, data, full=True)
        dials, rows, latents = result["dials"], self.rows[:PROBE_IMAGES], {"means": self.means[:PROBE_IMAGES]}
        if trained.network.objective.variational and any("own_slots" in each for each in dials.values()):
            with trained.seeded(0):
                latents["samples"] = trained.encode(data.chunks(rows), draw=True).mean.numpy()
        for dial in trained.settable_dials:
            if not (dial.attribute and dial.name in dials):
                continue
            if leak := leakage(trained, dial, data, rows, latents):
                dials[dial.name]["leakage"] = leak
            else:
                alone = len(dial.slots) == len(trained.names)
                why = "there is no other latent" if alone else "too few scored images or subjects are labelled"
                self.skipped[f"leakage of {dial.name}"] = why
        self.skipped |= {f"audit of {name}": why for name, why in result["unaudited"].items()}
        return result if result["dials"] or result["unaudited"] else None

    def run(self, wanted: list[str]) -> Results:
        scored = [name for name in wanted if name in disentanglement.METRICS]
        result = {
            "checkpoint": str(self.trained.path),
            "data": self.data.name,
            "checked": self.data.checked,
            "left_out": len(self.data.trained_on),
            "held_out": heldout.held_out_metrics(self.trained, self.data) if "elbo" in wanted else None,
            "disentanglement": self.disentanglement(scored) if scored else None,
            "information": self.heat_map(),
            "probes": self.probes() if "probes" in wanted else None,
            "audit": self.audit() if "audit" in wanted else None,
        }
        return {key: value for key, value in result.items() if value is not None} | {"skipped": self.skipped}
