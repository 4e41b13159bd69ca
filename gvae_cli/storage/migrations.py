"""Brings an older header up to today's format, in memory. Files are never rewritten just for being old.

A setting that a format lacked gets the value that gives that format's behaviour, and never today's default.
"""

from collections.abc import Callable
from typing import Any

FORMAT = 2
Stored = dict[str, Any]


def untaught(config: Stored) -> None:
    """Format 1's supervised guide, and none of the losses, augmentation and networks that presets now add."""
    config["train"] = {
        "l1": 0,
        "histogram": 0,
        "perceptual": 0,
        "perceptual_weights": None,
        "norm_batches": 0,
    } | config["train"]
    config["data"]["augment"] = {"nudge": 0, "flip": False, "turn": False} | config["data"]["augment"]
    config.setdefault("density", 0)
    if config.get("backbone", {}).get("name") == "conv-vae":
        config["backbone"].setdefault("blocks", 0)
    if (guide := config["guide"].get("supervised")) is not None:
        lacked = {"teach": False, "film": False, "read_back": 0, "follow": False, "level": 1.0, "inhibited": "rest"}
        lacked |= {"pairs": False}
        config["guide"]["supervised"] = lacked | guide


PARTS: dict[str, Stored] = {
    "ali-vae": {"shortcut": False},
    "beta-tcvae": {"stratified": True},
    "neural-statistician": {"centre": False, "jitter": 0, "template": False, "turned": False},
}
"""The settings that format 1's backbones and objectives lacked."""


def with_lacked_settings(config: Stored) -> None:
    for kind in config.keys() & {"backbone", "objective"}:
        config[kind] = PARTS.get(config[kind].get("name"), {}) | config[kind]


READING: Stored = {"split_version": 1, "split_column": "", "class_folders": 0, "companions": "keep", "outliers": "keep"}
READING |= {"scale": "each", "ignore": (), "channels": None, "test_values": ()}
"""How format 1 read and split its data."""


def migrated_config(settings: Stored) -> Stored:
    """A run's config.toml has no format. Format 1's is known by having all of its sections, and no preset."""
    match settings:
        case {"preset": _}:
            pass
        case {"train": {"save_seconds": _}, "data": {"augment": dict(), "split_seed": _}, "guide": dict(guides)}:
            settings["data"] = READING | {"labels": ()} | settings["data"]
            with_lacked_settings(settings)
            if "supervised" in guides or settings.get("backbone", {}).get("name") in PARTS:
                untaught(settings)
    return settings


def from_format_1(header: Stored) -> None:
    """It had no presets, validation, ranges or teaching, and told sprites by a measurement that it kept."""
    config, sprites = header["config"], header["data"].pop("position_spread") > 0.12
    header |= {"origins": {}, "best": None, "recent": [], "cooling": None, "checked": True}
    header["preprocess"] |= {"frame": None, "fixed": False, "darkest": 0, "features": (), "key": None, "signal": None}
    header["preprocess"]["level"] = False
    header["data"] |= {"signal": None, "words": (), "gaps": False}
    config |= {"preset": "none", "parent": None, "free_latents": 6, "edit": {"method": "blend", "strongest": 2.5}}
    config["train"] |= {"patience": 0, "validate_every": None}
    config["data"] |= {"validation_share": 0, "validation_limit": 500, "crop": None, "values": None} | READING
    config["data"]["labels"] = config["data"]["labels"] or ()
    untaught(config)
    with_lacked_settings(config)
    for each in header["dials"]:
        each |= {"span": None, "odds": ()}
    for each in header["data"]["attributes"]:
        each |= {"span": None, "unit": "", "answers": ()}
    if "unsupervised" in config["guide"]:
        config["guide"]["unsupervised"]["start"] = "blob" if sprites else "flat"


MIGRATIONS: dict[int, Callable[[Stored], None]] = {1: from_format_1}
"""Each takes a header to the next format, in place. `format` stays that of the file."""


def migrated(header: Stored) -> Stored:
    for version in range(header["format"], FORMAT):
        MIGRATIONS[version](header)
    return header
