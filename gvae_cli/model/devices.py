"""Chooses the device and the precision."""

import ctypes
import platform
from functools import cache

import numpy as np
import torch

from gvae_cli.core.errors import UserError, aloud

REMEDY = "If the card is not just busy, install a build of torch that supports it."


def kernel_fault(device: torch.device) -> str | None:
    """Why a card can't be used. torch lists one even if it was built without kernels for it."""
    try:
        torch.ones(2, device=device).add_(1).cpu()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None


def taken(card: torch.device) -> torch.device:
    torch.cuda.set_device(card)
    # Or float32 convolutions keep ten bits, and an image's latents depend on the batch that it is in.
    torch.backends.cudnn.allow_tf32 = False
    return card


def best_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    if fault := kernel_fault(torch.device("cuda", 0)):
        aloud(f"Using the CPU, as torch can't run on the GPU ({fault}). {REMEDY}")
        return torch.device("cpu")
    return taken(torch.device("cuda", 0))


def named_device(name: str) -> torch.device:
    kind, _, number = name.partition(":")
    if name not in ("cpu", "mps", "cuda") and not (kind == "cuda" and number.isdecimal()):
        raise UserError(f"Unknown device '{name}'. Choose from: auto, cpu, cuda, cuda:N, mps.")
    if kind == "mps" and not torch.backends.mps.is_available():
        raise UserError("torch finds no Apple GPU here. Use --device cpu.")
    if kind != "cuda":
        return torch.device(name)
    if int(number or 0) >= (count := torch.cuda.device_count()):
        raise UserError(f"There is no {name}: torch finds {count} CUDA devices here. Use --device auto.")
    if fault := kernel_fault(device := torch.device("cuda", int(number or 0))):
        raise UserError(f"torch can't run on {name} ({fault}). {REMEDY} Or use --device cpu.")
    return taken(device)


def pick_device(name: str = "auto") -> torch.device:
    return best_device() if name == "auto" else named_device(name)


def pick_precision(name: str, device: torch.device) -> torch.dtype | None:
    """The autocast type, or None for float32. Emulated bfloat16 is slower than float32, so it is never chosen."""
    if name == "fp16" and device.type != "cuda":
        raise UserError("train.precision=fp16 needs a CUDA device. Use auto.")
    if name != "auto":
        return {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}[name]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    native = device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else None


@cache
def keep_freed_memory() -> None:
    """Stop glibc from handing a batch's buffers back to the system, only to fault them in again for the next."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**29)


def tune(device: torch.device) -> None:
    """Settings for a process that repeats one step many times."""
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = True
    keep_freed_memory()


def room_for_data(device: torch.device) -> int:
    """The bytes of a device that a data set may take up."""
    return torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else 2**30


def seed_all(device: torch.device, *key: int) -> None:
    """Seed the generators that parts draw from with a hash of `key`."""
    seed = int(np.random.SeedSequence(key).generate_state(1, np.uint64)[0])
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)
