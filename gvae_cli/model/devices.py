"""Chooses the device and the precision."""

import ctypes
import platform

import numpy as np
import torch

from gvae_cli.core import UserError


def pick_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if name not in ("cpu", "mps", "cuda") and not (kind == "cuda" and number.isdecimal()):
        raise UserError(f"Unknown device '{name}'. Choose from: auto, cpu, cuda, cuda:N, mps.")
    if kind == "mps" and not torch.backends.mps.is_available():
        raise UserError("torch finds no Apple GPU here. Use --device cpu.")
    if kind == "cuda":
        if int(number or 0) >= (count := torch.cuda.device_count()):
            raise UserError(f"There is no {name}: torch finds {count} CUDA devices here. Use --device auto.")
        torch.cuda.set_device(int(number or 0))
        # Or float32 convolutions keep ten bits, and an image's latents depend on the batch that it is in.
        torch.backends.cudnn.allow_tf32 = False
        return torch.device("cuda", int(number or 0))
    return torch.device(name)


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


def tune(device: torch.device) -> None:
    """Settings for a process that repeats one step many times."""
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = True
    # Stop glibc from handing a step's buffers back to the system, only to fault them in again next step.
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**29)


def room_for_data(device: torch.device) -> int:
    """The bytes of a device that a data set may take up."""
    return torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else 2**30


def seed_all(device: torch.device, *key: int) -> None:
    """Seed the generators that parts draw from with a hash of `key`."""
    seed = int(np.random.SeedSequence(key).generate_state(1, np.uint64)[0])
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)
