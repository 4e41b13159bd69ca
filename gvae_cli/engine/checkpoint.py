"""Checkpoint and resume files: safetensors, with a JSON header in the metadata."""

import json
from pathlib import Path
from typing import Literal

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from gvae_cli.core import Config, DataSpec, Dial, UserError
from gvae_cli.data.config import Preprocess
from gvae_cli.data.dataset import Fingerprint
from gvae_cli.data.files import atomic
from gvae_cli.engine.config import RunConfig

FORMAT = 1


class Header(Config):
    format: int = FORMAT
    kind: Literal["checkpoint", "resume"]
    config: RunConfig
    data: DataSpec
    preprocess: Preprocess
    dials: tuple[Dial, ...]
    names: tuple[str, ...]
    """Each latent's name; empty where it is unguided."""
    classes: tuple[str, ...]
    """The classes that the model trained on."""
    step: int
    seconds: float
    finished: bool
    fingerprint: Fingerprint


def slot_names(dials: list[Dial], latent_dim: int) -> tuple[str, ...]:
    named = {slot: name for dial in dials for slot, name in zip(dial.slots, dial.slot_names, strict=True)}
    return tuple(named.get(slot, "") for slot in range(latent_dim))


def write(path: Path, header: Header, tensors: dict[str, Tensor]) -> None:
    plain = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
    with atomic(path) as temporary:
        temporary.write_bytes(save(plain, {"gvae": header.model_dump_json()}))


def read_header(path: Path) -> Header:
    try:
        with safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get("gvae")
    except (SafetensorError, OSError) as error:
        raise UserError(f"{path} is cut short, or is not a safetensors file ({error}).") from error
    if text is None:
        raise UserError(f"{path} is a safetensors file, but not one that gvae wrote.")
    try:
        if (version := json.loads(text)["format"]) > FORMAT:
            raise UserError(f"{path} has format {version}, and this gvae reads up to {FORMAT}. Upgrade gvae.")
        return Header.model_validate_json(text)
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"The header of {path} is damaged.") from error
