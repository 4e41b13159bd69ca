"""Checkpoint and resume files: safetensors, with a header in the metadata."""

from pathlib import Path

from safetensors.torch import save
from torch import Tensor

from gvae_cli.data.files import atomic
from gvae_cli.storage.header import Position


def write(path: Path, header: Position, tensors: dict[str, Tensor]) -> None:
    plain = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
    with atomic(path) as temporary:
        temporary.write_bytes(save(plain, {"gvae": header.model_dump_json()}))


def below(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def prefixed(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + name: value for name, value in tensors.items()}
