"""The parts that a run's settings name, each with its class and its own config."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gvae_cli.config.backbones import backbone_class, variant_of
from gvae_cli.config.registry import Kind, find, installed
from gvae_cli.config.schema import RunConfig, split_own
from gvae_cli.config.settings import section, validated
from gvae_cli.core import DataSpec, Settings, UserError


@dataclass(frozen=True)
class Named:
    """One part of a run."""

    kind: Kind
    name: str
    cls: Any

    @classmethod
    def of(cls, kind: Kind, name: str) -> "Named":
        return cls(kind, name, backbone_class(name) if kind == "backbone" else find(kind, name))

    @property
    def key(self) -> str:
        """Where its own settings stand."""
        return f"guide.{self.name}" if self.kind == "guide" else self.kind

    def own(self, settings: Settings) -> Settings:
        found = section(settings, self.kind)
        return section(found, self.name) if self.kind == "guide" else found

    def placed(self, own: Settings) -> Settings:
        """The inverse of `own`."""
        return {self.kind: {self.name: own} if self.kind == "guide" else own}

    def config(self, settings: Settings) -> Any:
        """From a whole run's settings."""
        own = {key: value for key, value in self.own(settings).items() if key not in ("name", "recipe")}
        variant = variant_of(self.name) if self.kind == "backbone" else {}
        return validated(self.cls.config_class, own | variant, self.key)

    def claim(self, settings: Settings, data: DataSpec) -> int:
        """How many latents a guide or an objective takes."""
        return self.cls.claim(self.config(settings), data)


def parts_in(settings: Settings) -> list[Named]:
    """The backbone, the objective, then the guides in order."""
    backbone, objective = (section(settings, kind)["name"] for kind in ("backbone", "objective"))
    guides = [Named.of("guide", name) for name in section(settings, "guide")]
    return [Named.of("backbone", backbone), Named.of("objective", objective), *guides]


def require_installed(config: RunConfig, path: Path) -> None:
    """A stored name is no slip of the user's, so nothing like it is suggested."""
    needed: list[tuple[Kind, str]] = [("objective", config.objective.name), *(("guide", name) for name in config.guide)]
    if not split_own(config.backbone.name):
        needed.append(("backbone", config.backbone.name.partition(":")[0]))
    for kind, name in needed:
        if name not in installed(kind):
            raise UserError(f"{path} needs the {kind} '{name}'. Install the plug-in that has it.")


def complete(settings: Settings, parts: list[Named]) -> RunConfig:
    """Check a run's settings, and write out every key of every part."""
    full: Settings = settings | {"guide": {}}
    for part in parts:
        own = part.config(settings).model_dump(mode="json", exclude_none=True)
        if part.kind == "guide":
            full["guide"][part.name] = own
        else:
            full[part.kind] = {"name": part.name} | own
    return validated(RunConfig, full)
