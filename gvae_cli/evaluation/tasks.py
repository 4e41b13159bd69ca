"""A few-shot task: the episodes of one protocol on one data set, and their scores."""

from collections.abc import Iterable, Sequence
from itertools import product

import torch
from torch import Tensor

from gvae_cli.core import Results, UserError
from gvae_cli.core.errors import aloud, counted, some
from gvae_cli.data.config import NAMED
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.readers import lake_runs
from gvae_cli.evaluation import episodes as drawing
from gvae_cli.evaluation.fewshot import Describer, Encoded, episode_hits, summary

WAYS, SHOTS = (5, 20), (1, 5)


def seen_in(trained_on: Iterable[str], classes: Iterable[str]) -> list[str]:
    """Classes are matched by their last two folders, so that unpacking an archive elsewhere hides nothing."""
    known = {tuple(name.split("/")[-2:]) for name in trained_on}
    return [name for name in classes if tuple(name.split("/")[-2:]) in known]


def not_new(classes: Sequence[str], remedy: str = "Score it on other classes, with --data") -> UserError:
    return UserError(f"Few-shot scores need new classes, but training includes {some(classes, 3)}. {remedy}.")


class Task:
    """Building it refuses whatever does not fit. With no `ways` or `shots`, it takes the usual ones that do."""

    def __init__(
        self, data: Dataset, protocol: str, ways: Sequence[int], shots: Sequence[int], count: int, seed: int
    ) -> None:
        self.is_benchmark = data.name in NAMED and not data.from_folders
        """Whether its images are fixed by custom, so that only the episodes are left to chance."""
        self.data, self.protocol = data, protocol
        self.pool = drawing.Pool.of(data)
        self.runs = None
        if protocol == "lake":
            if (list(ways or [20]), list(shots or [1])) != ([20], [1]):
                raise UserError("Lake's runs are 20-way and 1-shot. Leave out --ways and --shots.")
            self.runs = lake_runs.read_runs(data.preprocess.shape)
            self.episodes = {(20, 1): self.runs.episodes}
        else:
            ways, shots = self.fitting(ways, shots)
            draw = drawing.draw_with_learn2learn if protocol == "learn2learn" else drawing.draw
            hardest_first = sorted(product(ways, shots), reverse=True)  # So that what a refusal offers fits all.
            drawn = {cell: draw(self.pool, *cell, count, seed) for cell in hardest_first}
            self.episodes = {cell: drawn[cell] for cell in product(ways, shots)}

    def needed(self, shots: int) -> int:
        """The fewest images that a class can do with."""
        return 2 * shots if self.protocol == "learn2learn" else shots + 1

    def fitting(self, ways: Sequence[int], shots: Sequence[int]) -> tuple[Sequence[int], Sequence[int]]:
        def classes(shots: int) -> int:
            turns = 1 if self.protocol == "learn2learn" else self.pool.turns
            return turns * (len(self.pool.classes) - len(self.pool.smaller_than(self.needed(shots))))

        wanted = max(ways, default=min(WAYS[0], max(2, classes(1))))
        shots = shots or [each for each in SHOTS if classes(each) >= wanted] or SHOTS[:1]
        most = max(2, classes(max(shots)))
        return ways or [each for each in WAYS if each <= most] or [most], shots

    def say_small_classes(self) -> None:
        for shots in sorted({shots for _, shots in self.episodes} if self.runs is None else ()):
            if small := self.pool.smaller_than(needed := self.needed(shots)):
                aloud(
                    f"{shots}-shot episodes leave out {counted(len(small), 'class')} "
                    f"of under {needed} images: {some(small, 3)}."
                )

    def require_unseen(self, trained_on: Sequence[str]) -> None:
        seen = seen_in(trained_on, self.pool.classes)
        if self.runs is not None:
            seen = [name for name in trained_on if lake_runs.ALPHABETS.intersection(name.split("/"))]
        if seen:
            if self.data.name == "omniglot":
                raise not_new(seen, f"Leave out CKPT, or train with --opt data.protocol={self.protocol}")
            raise not_new(seen)

    def score(self, embedder: Describer, device: torch.device, larger: Iterable[Tensor] | None = None) -> list[Results]:
        """`larger` may give the pool's images at another size."""
        if self.runs is None:
            encoded = Encoded.of(embedder, larger or self.data.chunks(self.pool.rows), device, self.pool.turns)
        else:
            encoded = Encoded.of(embedder, self.runs.images.split(400), device)
        return [
            {"ways": ways, "shots": shots, "episodes": len(drawn), "queries": drawn.shape[2] - shots}
            | summary(episode_hits(encoded, drawn, shots), None if self.is_benchmark else drawn[:, :, shots:])
            for (ways, shots), drawn in self.episodes.items()
        ]
