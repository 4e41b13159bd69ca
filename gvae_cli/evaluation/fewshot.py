"""Few-shot classification: each query goes to the support set whose posterior is nearest."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from gvae_cli.core import Posterior


class Embedder(Protocol):
    """The two methods of a model that few-shot classification uses."""

    def embed(self, x: Tensor) -> Tensor: ...

    def pool(self, embedded: Tensor) -> Posterior: ...


class Pixels:
    """The baseline: an image is its own code, so that a query goes to the nearest mean image."""

    def embed(self, x: Tensor) -> Tensor:
        return x.flatten(1)

    def pool(self, embedded: Tensor) -> Posterior:
        mean = embedded.mean(1)
        return Posterior(mean, torch.zeros_like(mean))


@dataclass(frozen=True)
class Encoded:
    """Images that have each been through the network once."""

    embedder: Embedder
    embedded: Tensor
    alone: Posterior

    @classmethod
    def of(cls, embedder: Embedder, chunks: Iterable[Tensor], device: torch.device) -> "Encoded":
        embedded = torch.cat([embedder.embed(chunk.to(device)) for chunk in chunks])
        return cls(embedder, embedded, embedder.pool(embedded[:, None]))


def divergences(support: Posterior, query: Posterior) -> Tensor:
    """KL(q(c | D) ‖ q(c | x)), less what is the same for every D. [E, W, D] and [E, Q, D] → [E, Q, W]."""
    precision = (-query.logvar).exp()
    second_moment = support.logvar.exp() + support.mean.square()
    spread = precision @ second_moment.mT - 2 * (precision * query.mean) @ support.mean.mT
    return 0.5 * (spread - support.logvar.sum(-1).unsqueeze(-2))


def episode_accuracies(encoded: Encoded, episodes: np.ndarray, shots: int) -> np.ndarray:
    """[E, ways, shots + queries] indices → the share of each episode's queries that are right, [E]."""
    device, (_, ways, drawn) = encoded.embedded.device, episodes.shape
    truth = torch.arange(ways, device=device).repeat_interleave(drawn - shots)
    at_once = max(1, 2**21 // (ways * drawn * encoded.embedded.shape[1]))
    right = []
    for index in torch.as_tensor(episodes, device=device).split(at_once):
        sets = encoded.embedder.pool(encoded.embedded[index[:, :, :shots].flatten(0, 1)])
        support = Posterior(sets.mean.unflatten(0, (-1, ways)), sets.logvar.unflatten(0, (-1, ways)))
        asked = index[:, :, shots:].flatten(1)
        query = Posterior(encoded.alone.mean[asked], encoded.alone.logvar[asked])
        right.append((divergences(support, query).argmin(-1) == truth).float().mean(1))
    return torch.cat(right).cpu().numpy()


def summary(accuracies: np.ndarray) -> dict[str, float]:
    """The mean over episodes, and the half-width of its 95% interval."""
    error = accuracies.std(ddof=1) / np.sqrt(len(accuracies))
    return {"accuracy": float(accuracies.mean(dtype=np.float64)), "interval": float(1.96 * error)}


def classify(support: Encoded, groups: list[np.ndarray], query: Encoded) -> tuple[Tensor, Tensor]:
    """Each query's group, and how many nats farther the runner-up is. Groups may differ in size."""
    sets = [support.embedder.pool(support.embedded[group][None]) for group in groups]
    pooled = Posterior(torch.cat([each.mean for each in sets]), torch.cat([each.logvar for each in sets]))
    best = divergences(pooled, query.alone).topk(2, largest=False)
    return best.indices[:, 0].cpu(), (best.values[:, 1] - best.values[:, 0]).cpu()
