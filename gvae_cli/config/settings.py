"""Nested settings: read from files and from `key=value` pairs, layered on each other, and checked."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from gvae_cli.config.schema import BUDGETS
from gvae_cli.core import Settings, UserError, did_you_mean


def merged(*layers: Settings) -> Settings:
    """Later layers win. A layer's budget replaces any before it, and naming another part drops its settings."""
    result: Settings = {}
    for layer in layers:
        if any(budget in layer for budget in BUDGETS):
            result = {key: value for key, value in result.items() if key not in BUDGETS}
        if "name" in layer and result.get("name", layer["name"]) != layer["name"]:
            result = {}
        for key, value in layer.items():
            both = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged(result[key], value) if both else value
    return result


def section(settings: Settings, name: str) -> Settings:
    if not isinstance(found := settings.get(name, {}), dict):
        example = f"guide.{found}" if name == "guide" else name
        raise UserError(f"'{name}' must be a table of settings, as in [{example}], not {found!r}.")
    return dict(found)


def nested(dotted: str, value: Any) -> Settings:
    for key in reversed(dotted.split(".")):
        value = {key: value}
    return value


def flattened(settings: Settings, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


@dataclass(frozen=True)
class Layer:
    """Settings that know where each value came from."""

    settings: Settings
    origins: dict[str, str]
    """By dotted key."""

    @classmethod
    def of(cls, origin: str, settings: Settings) -> "Layer":
        return cls(settings, {key: origin for key, _ in flattened(settings)})


def layered(*layers: Layer) -> Layer:
    """As `merged`, keeping each value's origin."""
    settings = merged(*(layer.settings for layer in layers))
    origins = {key: origin for layer in layers for key, origin in layer.origins.items()}
    return Layer(settings, {key: origins[key] for key, _ in flattened(settings)})


def parse_option(option: str) -> tuple[str, Any]:
    """`train.lr=1e-3` → its key and value. The value is read as TOML, or else is plain text."""
    key, equals, text = (part.strip() for part in option.partition("="))
    if not (key and equals):
        raise UserError(f"--opt takes key=value, as in train.lr=1e-3, not '{option}'.")
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key, text


def read_settings(path: Path) -> Settings:
    try:
        return tomllib.loads(path.expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        hint = " Put a Windows path in single quotes." * ("\\" in str(error) or "hex value" in str(error))
        raise UserError(f"{path} is not valid TOML in UTF-8: {error}.{hint}") from error


def validated[ConfigT: BaseModel](schema: type[ConfigT], settings: Any, section: str = "") -> ConfigT:
    """Build a config, turning the first fault into a message that names its key."""
    try:
        return schema.model_validate(settings)
    except ValidationError as error:
        fault = error.errors()[0]
        path = [part for part in fault["loc"] if isinstance(part, str)]
        key = ".".join(filter(None, [section, *path]))
        if fault["type"] == "extra_forbidden":
            owner: Any = schema
            for part in path[:-1]:
                owner = owner.model_fields[part].annotation
                owner = (get_args(owner) or [owner])[0]  # The config in a tuple of them, or in an optional one.
            prefix = key.removesuffix(path[-1])
            raise did_you_mean("setting", key, (prefix + name for name in owner.model_fields)) from error
        given = "" if isinstance(fault["input"], dict) else f" (given: {fault['input']})"
        raise UserError(f"Bad setting {key}: {fault['msg'].removeprefix('Value error, ')}{given}.") from error
