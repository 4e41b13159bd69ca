"""The three ways to name a backbone: `name`, `name:variant` and `file.py:Class`."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

from gvae_cli.config.registry import checked, find
from gvae_cli.config.schema import shareable_name, split_own
from gvae_cli.core import Settings, UserError, did_you_mean

OWN: dict[str, Any] = {}
"""Class name → the backbones that the user has pointed to in this process. No stored name can add to it."""


def admit(backbone: str | type) -> str:
    """Take the user's word for a class, or for a file to import. Gives the name to record."""
    if isinstance(backbone, type):
        OWN[backbone.__name__] = checked("backbone", backbone.__name__, backbone)
        return f"{backbone.__module__.rpartition('.')[2]}.py:{backbone.__name__}"
    if backbone.endswith(".py"):
        raise UserError(f"Name the class too, as in --backbone {backbone}:MyBackbone.")
    if not (own := split_own(backbone)):
        return backbone
    path, name = Path(own[0]).expanduser().resolve(), own[1]
    spec = importlib.util.spec_from_file_location(f"gvae_own_{path.stem}", path)
    if not (path.is_file() and spec and spec.loader):
        raise UserError(f"{own[0]} does not exist.")
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:  # The user's code can fail in any way.
        raise UserError(f"Importing {own[0]} failed: {error!r}.") from error
    if not hasattr(module, name):
        raise did_you_mean(
            f"class in {own[0]}", name, (key for key, each in vars(module).items() if isinstance(each, type))
        )
    OWN[name] = checked("backbone", backbone, getattr(module, name))
    return f"{path}:{name}"


def backbone_class(name: str) -> Any:
    if not (own := split_own(name)):
        return find("backbone", name.partition(":")[0])
    if own[1] not in OWN:
        raise UserError(
            f"This model's backbone is {shareable_name(name)}, and gvae never runs code just because a checkpoint "
            f"names it. If you trust that file, add --backbone PATH/{shareable_name(name)}"
        )
    return OWN[own[1]]


def variant_of(name: str) -> Settings:
    """`timm:resnet18` is the backbone `timm` with the setting `variant`."""
    return {"variant": name.partition(":")[2]} if ":" in name and not split_own(name) else {}
