"""What a table can measure of a finished model, on held-out images."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from gvae_cli.core import Config, Results, UserError, Words
from gvae_cli.core.errors import choose
from gvae_cli.data.dataset import Dataset
from gvae_cli.evaluation import fid
from gvae_cli.evaluation.disentanglement import squared_correlations
from gvae_cli.evaluation.edits import Edits
from gvae_cli.evaluation.features import INCEPTION, Features
from gvae_cli.evaluation.fewshot import Pixels, embedder_of
from gvae_cli.evaluation.heldout import dial_scores
from gvae_cli.evaluation.suite import Suite
from gvae_cli.evaluation.tasks import Task
from gvae_cli.model.counterfactual import counterfactual
from gvae_cli.model.devices import seed_all
from gvae_cli.model.trained import Trained
from gvae_cli.reproduce.baselines.acgan import AcGan
from gvae_cli.reproduce.jobs import Subject

feature_network = cache(Features)


def expect[T](subject: Subject, kind: type[T]) -> T:
    if not isinstance(subject, kind):
        raise UserError(f"The baseline {type(subject).__name__} does not suit this experiment's measure or picture.")
    return subject


def class_ends(subject: Subject, data: Dataset, sides: list[np.ndarray]) -> tuple[list[Tensor], Callable[..., Tensor]]:
    """Latents for the rows of each class, and their decoder. AC-GAN can't encode, so it draws some of that class."""
    if not isinstance(subject, AcGan):
        trained = expect(subject, Trained)
        return [trained.encode(data.chunks(side)).mean for side in sides], trained.decode
    seed_all(subject.device, 0)
    labels = torch.tensor(data.labels(subject.attribute)).long()
    return [subject.latents(labels[side]) for side in sides], subject.decode


class Measure(Config):
    def prepare(self, data: Dataset, device: torch.device) -> Results:
        """Refuse, before any training, what would fail after it. Gives all that the metrics depend on."""
        return self.model_dump(mode="json")

    @abstractmethod
    def __call__(self, subject: Subject, data: Dataset, device: torch.device) -> dict[str, float]: ...


class Disentanglement(Measure):
    """`z_diff`, `factor`, `sap_continuous`, `sap_discrete`, `mig`, and `r2_NAME` for a dial named as a factor is."""

    def prepare(self, data: Dataset, device: torch.device) -> Results:
        if not data.factors:
            raise UserError(f"This table needs images with known factors, as in dsprites. '{data.name}' has none.")
        return super().prepare(data, device)

    def __call__(self, subject: Subject, data: Dataset, device: torch.device) -> dict[str, float]:
        suite = Suite(trained := expect(subject, Trained), data)
        scores = (suite.disentanglement(["z-diff", "factor", "sap", "mig"]) or {}).get("scores", {})
        metrics = {name: each["value"] for name, each in scores.items()}
        codes, factors = suite.factors(least=1)
        for slot, name in enumerate(trained.names):
            if name in factors:
                metrics[f"r2_{name}"] = squared_correlations(codes[:, [slot]], factors[name][:, None]).item()
        return metrics


class Probes(Measure):
    """Errors in %: `PART_linear` and `PART_nonlinear`, for each of `parts`."""

    parts: Words = ("all",)

    def prepare(self, data: Dataset, device: torch.device) -> Results:
        if data.class_column is None:
            raise UserError(f"This table classifies images, and '{data.name}' has no classes.")
        return super().prepare(data, device)

    def __call__(self, subject: Subject, data: Dataset, device: torch.device) -> dict[str, float]:
        suite = Suite(expect(subject, Trained), data)
        if (result := suite.probes(self.parts)) is None:
            raise UserError(f"The probes can't be fitted: {suite.skipped['probes']}.")
        errors = result["errors"]
        return {f"{part}_{probe}": 100 * error for part, each in errors.items() for probe, error in each.items()}


class Fid(Measure):
    """`fid_A_B` and `kid_A_B`, in thousandths, of the interpolations between each pair of classes."""

    pairs: tuple[Words, ...]
    count: int = Field(10_000, ge=2)
    features: str = INCEPTION
    weights: Path | None = None

    def prepare(self, data: Dataset, device: torch.device) -> Results:
        images = [
            sum(map(len, fid.pair_rows(data, data.splits[data.held_out], pair, self.count))) for pair in self.pairs
        ]
        weights = feature_network(self.features, self.weights, device).digest.hexdigest()[:12]
        return {"pairs": self.pairs, "images": images, "features": self.features, "weights": weights}

    def __call__(self, subject: Subject, data: Dataset, device: torch.device) -> dict[str, float]:
        network = feature_network(self.features, self.weights, device)
        metrics: dict[str, float] = {}
        for pair in self.pairs:
            sides = fid.pair_rows(data, data.splits[data.held_out], pair, self.count)
            ends, decode = class_ends(subject, data, sides)
            real = network.cached(fid.as_images(data.examples(np.concatenate(sides))))
            result = fid.compare(network, real, network(fid.as_images(decode(fid.between(ends, seed=0)))))
            name = "_".join(pair)
            metrics |= {f"fid_{name}": result["fid"], f"kid_{name}": 1000 * result["kid"]}
        return metrics


class FewShot(Measure):
    """`WAYS_way_SHOTS_shot` in %, and the half-width of its 95% interval as `..._interval`."""

    ways: tuple[int, ...] = (5, 20)
    shots: tuple[int, ...] = (1, 5)
    episodes: int = Field(1000, ge=2, le=100_000)

    def task(self, data: Dataset) -> Task:
        return Task(data, "vinyals", self.ways, self.shots, self.episodes, seed=0)

    def prepare(self, data: Dataset, device: torch.device) -> Results:
        self.task(data).require_unseen(data.classes_in("train"))
        return super().prepare(data, device)

    def __call__(self, subject: Subject, data: Dataset, device: torch.device) -> dict[str, float]:
        metrics: dict[str, float] = {}
        embedder = embedder_of(subject) if isinstance(subject, Trained) else expect(subject, Pixels)
        for cell in self.task(data).score(embedder, device):
            name = f"{cell['ways']}_way_{cell['shots']}_shot"
            metrics |= {name: 100 * cell["accuracy"], f"{name}_interval": 100 * cell["interval"]}
        return metrics


class Counterfactuals(Measure):
    """Each image is set to another's values, in the dials `together`, and then in each dial alone.

    For a continuous NAME: `r2_NAME`; the mean misses `real_NAME`, `together_NAME` and `alone_NAME`; and
    `NAME_moves_OTHER`. For classes, in %: `real_NAME` and `alone_NAME`.
    """

    together: Words = ()

    def prepare(self, data: Dataset, device: torch.device) -> Results:
        for name in self.together:
            if data.columns[choose("attribute", name, data.columns)].classes:
                raise UserError(f"measure.together takes continuous attributes, and '{name}' has classes.")
        return super().prepare(data, device)

    def __call__(self, subject: Subject, data: Dataset, device: torch.device) -> dict[str, float]:
        edits = Edits(trained := expect(subject, Trained), data)
        scores, metrics = dial_scores(trained, data, data.held_out), dict[str, float]()
        made = {dial.name: edits.edit(dial) for dial in trained.settable_dials if dial.name in edits.labels}
        for name, edit in made.items():
            if edit.dial.classes:
                metrics[f"real_{name}"] = 100 * np.mean(edits.on_real[name] == edit.own)
                metrics[f"alone_{name}"] = 100 * edits.success(edit)["flipped"]
                continue
            metrics |= {f"r2_{name}": scores[name]["r2"], f"alone_{name}": edits.success(edit)["miss"]}
            metrics[f"real_{name}"] = np.abs(edits.on_real[name] - edit.own).mean()
            for other, each in edits.attributes.items():
                if other != name and not each.classes:
                    metrics[f"{name}_moves_{other}"] = each.std * edits.changes(other, edit.read).mean()
        if wanted := {name: made[name].wanted for name in self.together if name in made}:
            read = edits.classifier(counterfactual(trained, edits.start, wanted))
            metrics |= {f"together_{name}": np.abs(read[name] - each).mean() for name, each in wanted.items()}
        return {name: float(value) for name, value in metrics.items()}


MEASURES: dict[str, type[Measure]] = {
    "disentanglement": Disentanglement,
    "probes": Probes,
    "fid": Fid,
    "fewshot": FewShot,
    "counterfactuals": Counterfactuals,
}
