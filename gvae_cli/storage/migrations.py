"""Brings an older header up to today's format, in memory. Files are never rewritten just for being old.

A setting that a format lacked gets the value that gives that format's behaviour, and never today's default.
"""

from collections.abc import Callable
from typing import Any

FORMAT = 2
Stored = dict[str, Any]


def from_format_1(header: Stored) -> None:
    """It had no presets, validation, ranges or teaching, and told sprites by a measurement that it kept."""
    config, sprites = header["config"], header["data"].pop("position_spread") > 0.12
    header |= {"origins": {}, "best": None, "recent": [], "cooling": None}
    config |= {"preset": "none", "free_latents": 6}
    config["train"] |= {"patience": 0, "validate_every": None}
    config["data"] |= {"validation_share": 0, "validation_limit": 500}
    config["data"]["augment"]["nudge"] = 0
    for each in (*header["dials"], *header["data"]["attributes"]):
        each["span"] = None
    if config["backbone"]["name"].partition(":")[0] in ("conv-vae", "ali-vae", "mlp-vae", "timm"):
        config["backbone"] |= {"l1": 0, "histogram": 0}
    if "supervised" in config["guide"]:
        config["guide"]["supervised"] |= {"teach": False, "film": False, "read_back": 0, "inhibited": "rest"}
    if "unsupervised" in config["guide"]:
        config["guide"]["unsupervised"]["start"] = "blob" if sprites else "flat"


MIGRATIONS: dict[int, Callable[[Stored], None]] = {1: from_format_1}
"""Each takes a header to the next format, in place. `format` stays that of the file."""


def migrated(header: Stored) -> Stored:
    for version in range(header["format"], FORMAT):
        MIGRATIONS[version](header)
    return header
