"""The JSON header in the metadata of a checkpoint or a resume file. It can be read without torch."""

import json
from pathlib import Path
from typing import Literal

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from gvae_cli.config.schema import RunConfig
from gvae_cli.core import Config, DataSpec, Dial, UserError
from gvae_cli.data.config import Fingerprint, Preprocess
from gvae_cli.storage.migrations import FORMAT, migrated


class Best(Config):
    """The validation with the lowest loss so far."""

    step: int
    progress: float
    loss: float


class Cooling(Config):
    """An early end: from `step`, when `progress` of the budget was spent, the learning rate falls for `steps`."""

    step: int
    progress: float
    steps: int
    origin: int
    """The step of the best model, which it started from."""


class Position(Config):
    """How far training got."""

    step: int = 0
    seconds: float = 0.0
    finished: bool = False
    best: Best | None = None
    """Only a run with patience has one. Once it is finished, this is the model that it kept."""
    recent: tuple[tuple[float, float], ...] = ()
    """The progress and loss of its validations, as far back as twice its patience."""
    cooling: Cooling | None = None


class Header(Position):
    format: int = FORMAT
    kind: Literal["checkpoint", "resume"]
    config: RunConfig
    origins: dict[str, str]
    data: DataSpec
    preprocess: Preprocess
    dials: tuple[Dial, ...]
    names: tuple[str, ...]
    """Each latent's name; empty where it is unguided."""
    classes: tuple[str, ...]
    """The classes of a named set that the model trained on."""
    fingerprint: Fingerprint
    checked: bool = True
    """False if the run started from a model whose training examples are unknown."""

    @property
    def identity(self) -> str:
        """Tells one saved model from another."""
        return f"{self.fingerprint.split[:16]} {self.step} {self.seconds}"


def slot_names(dials: list[Dial], latent_dim: int) -> tuple[str, ...]:
    named = {slot: name for dial in dials for slot, name in zip(dial.slots, dial.slot_names, strict=True)}
    return tuple(named.get(slot, "") for slot in range(latent_dim))


def read_metadata(path: Path) -> str:
    try:
        with safe_open(path, "np") as file:
            text = (file.metadata() or {}).get("gvae")
    except (SafetensorError, OSError) as error:
        raise UserError(f"{path} is cut short, or is not a safetensors file ({error}).") from error
    if text is None:
        raise UserError(f"{path} is a safetensors file, but not one that gvae wrote.")
    return text


def read_header(path: Path) -> Header:
    """In today's layout, whatever the file's format."""
    try:
        stored = json.loads(read_metadata(path))
        if (version := stored["format"]) > FORMAT:
            raise UserError(f"{path} has format {version}, and this gvae reads up to {FORMAT}. Upgrade gvae.")
        return Header.model_validate(migrated(stored))
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"The header of {path} is damaged.") from error
