"""Few-shot classification: each query goes to the support set whose posterior is nearest."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from gvae_cli.core import Posterior
from gvae_cli.evaluation.encoders import Pretrained
from gvae_cli.model.trained import Trained


class Embedder(Protocol):
    """The two methods of a model that few-shot classification uses."""

    def embed(self, x: Tensor) -> Tensor: ...

    def pool(self, embedded: Tensor) -> Posterior: ...


class Pixels:
    """The baseline: an image is its own code, so that a query goes to the nearest mean image."""

    def embed(self, x: Tensor) -> Tensor:
        return x.flatten(1)

    def distances(self, sets: list[Tensor], queries: Tensor) -> Tensor:
        """W sets, [E, K, F] each, and [E, Q, F] → half the squared distances, less each query's own part, [E, Q, W]."""
        means = torch.stack([each.mean(1) for each in sets], dim=1)
        return 0.5 * means.square().sum(2)[:, None] - queries @ means.mT


Describer = Embedder | Pixels | Pretrained


@dataclass(frozen=True)
class Turned:
    """Joins the posteriors of an image's four quarter-turns and their mirror images, so that their KLs add up.

    A network that learned those as eight classes errs differently on each.
    """

    plain: Embedder

    def embed(self, x: Tensor) -> Tensor:
        """[N, C, H, H] → [N, 4·2·E]"""
        turns = (x.rot90(turn, (2, 3)) for turn in range(4))
        return torch.cat([self.plain.embed(view) for turn in turns for view in (turn, turn.flip(3))], dim=1)

    def pool(self, embedded: Tensor) -> Posterior:
        views = self.plain.pool(embedded.unflatten(2, (8, -1)).transpose(1, 2).flatten(0, 1))
        return Posterior(views.mean.reshape(len(embedded), -1), views.logvar.reshape(len(embedded), -1))


def embedder_of(trained: Trained) -> Embedder:
    return Turned(trained) if trained.network.backbone.matches_turned else trained


@dataclass(frozen=True)
class Encoded:
    """Images that have each been through the network once."""

    embedder: Describer
    embedded: Tensor

    @classmethod
    def of(cls, embedder: Describer, chunks: Iterable[Tensor], device: torch.device, turns: int = 1) -> "Encoded":
        """All the images as they are, then all of them under each further one of `turns` quarter-turns."""

        def in_turns(x: Tensor) -> list[Tensor]:
            if not isinstance(embedder, Turned):
                return [embedder.embed(x.rot90(turn, (2, 3)) if turn else x) for turn in range(turns)]
            views = embedder.embed(x)
            return [views.roll(-turn * views.shape[1] // 4, 1) for turn in range(turns)]

        parts = zip(*(in_turns(chunk.to(device)) for chunk in chunks), strict=True)
        return cls(embedder, torch.cat([chunk for turn in parts for chunk in turn]))

    @cached_property
    def alone(self) -> Posterior:
        assert not isinstance(self.embedder, Pixels | Pretrained)
        return self.embedder.pool(self.embedded[:, None])

    def distances(self, sets: list[Tensor], rows: Tensor) -> Tensor:
        """From W embedded sets, [E, K, F] each, to these images at [E, Q] → [E, Q, W]. Sets may differ in size."""
        if isinstance(self.embedder, Pixels | Pretrained):
            return self.embedder.distances(sets, self.embedded[rows])
        if all(each.shape == sets[0].shape for each in sets):
            pooled = [self.embedder.pool(torch.cat(sets))]
        else:
            pooled = [self.embedder.pool(each) for each in sets]
        mean, logvar = (torch.cat(each) for each in zip(*((one.mean, one.logvar) for one in pooled), strict=True))
        support = Posterior(*(each.unflatten(0, (len(sets), -1)).transpose(0, 1) for each in (mean, logvar)))
        return divergences(support, Posterior(self.alone.mean[rows], self.alone.logvar[rows]))


def divergences(support: Posterior, query: Posterior) -> Tensor:
    """KL(q(c | D) ‖ q(c | x)), less what is the same for every D. [E, W, D] and [E, Q, D] → [E, Q, W]."""
    precision = (-query.logvar).exp()
    second_moment = support.logvar.exp() + support.mean.square()
    spread = precision @ second_moment.mT - 2 * (precision * query.mean) @ support.mean.mT
    return 0.5 * (spread - support.logvar.sum(-1).unsqueeze(-2))


def episode_hits(encoded: Encoded, episodes: np.ndarray, shots: int) -> np.ndarray:
    """[E, ways, shots + queries] indices → whether each query is right, [E, ways · queries]."""
    device, (_, ways, drawn) = encoded.embedded.device, episodes.shape
    truth = torch.arange(ways, device=device).repeat_interleave(drawn - shots)
    at_once = max(1, 2**22 // (ways * drawn * encoded.embedded.shape[1]))
    # Made beforehand: small results, left among the large buffers, would keep their memory from being used again.
    right = torch.empty(len(episodes), len(truth), dtype=torch.bool, device=device)
    for index, own in zip(torch.as_tensor(episodes, device=device).split(at_once), right.split(at_once), strict=True):
        sets = list(encoded.embedded[index[:, :, :shots]].unbind(1))
        own[:] = encoded.distances(sets, index[:, :, shots:].flatten(1)).argmin(-1) == truth
    return right.cpu().numpy()


def summary(hits: np.ndarray, queries: np.ndarray | None = None) -> dict[str, float]:
    """The accuracy, and the half-width of its 95% interval over episodes.

    Given which image each query was, it also covers the luck of having these images, which more episodes can't lessen.
    """
    variance = hits.mean(1).var(ddof=1) / len(hits)
    if queries is not None:
        _, image, asked = np.unique(queries.ravel(), return_inverse=True, return_counts=True)
        variance += (np.bincount(image, hits.ravel()) / asked).var(ddof=1) / len(asked)
    return {"accuracy": float(hits.mean()), "interval": float(1.96 * np.sqrt(variance))}


def classify(support: Encoded, groups: list[np.ndarray], query: Encoded) -> tuple[Tensor, Tensor]:
    """Each query's group, and how much farther the runner-up is."""
    rows = torch.arange(len(query.embedded), device=query.embedded.device)
    best = query.distances([support.embedded[group][None] for group in groups], rows[None])[0].topk(2, largest=False)
    return best.indices[:, 0].cpu(), (best.values[:, 1] - best.values[:, 0]).cpu()
