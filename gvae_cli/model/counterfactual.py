"""What examples would look like with some dials set. Every edit, traversal and audit comes through here."""

from dataclasses import dataclass

from torch import Tensor

from gvae_cli.core import ExportedLatents
from gvae_cli.model.trained import Changes, Trained


@dataclass(frozen=True)
class Start:
    """N examples to change."""

    z: ExportedLatents
    x: Tensor | None = None
    """The examples themselves, [N, *shape] in 0..1, unless their latents were drawn."""

    @classmethod
    def of(cls, trained: Trained, x: Tensor) -> "Start":
        return cls(trained.encode(x).mean, x)

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, rows: slice | Tensor) -> "Start":
        return Start(self.z[rows], None if self.x is None else self.x[rows])


def counterfactual(trained: Trained, start: Start, changes: Changes) -> Tensor:
    """[N, *shape] in 0..1. Latents that `changes` does not name are held still; with none, it is a reconstruction."""
    return trained.decode_edit(start.z, trained.set(start.z, changes))
