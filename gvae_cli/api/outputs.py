"""What a command that opens a model may write."""

from collections.abc import Sequence
from pathlib import Path

from gvae_cli.api.datasets import own_config
from gvae_cli.data.outputs import Outputs
from gvae_cli.model.trained import Trained


def outputs_for(trained: Trained, inputs: Sequence[Path | str | None] = (), force: bool = False) -> Outputs:
    """A model's own data is an input of every command that opens it."""
    own = own_config(trained)
    return Outputs([*inputs, *([own.source, *own.labels] if own else [])], force)
