"""Writes the parts of the manual that come from the code. Run it with `make docs`; a test keeps them current."""

import ast
import inspect
import json
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from gvae_cli import core
from gvae_cli.config.parts import Named
from gvae_cli.config.plan import RECIPES
from gvae_cli.config.registry import BASES, installed
from gvae_cli.config.schema import RunConfig, TrainConfig
from gvae_cli.config.settings import flattened, merged
from gvae_cli.data.config import DataConfig

MARK = "<!-- Everything below is written by `make docs`. -->\n"
EXAMPLE = core.DataSpec(shape=(1, 28, 28), size=60_000)
INTERFACES = [
    *(core.Part, core.Backbone, core.SimpleBackbone, core.Objective, core.Guide, core.Adversary, core.Frozen),
    *(core.Step, core.Batch, core.Posterior, core.Reconstruction, core.DataSpec, core.Layout),
]
INTERNAL = ("lent", "load", "networks", "decodes_plainly")


def definition(cls: type) -> ast.ClassDef:
    (found,) = ast.parse(inspect.getsource(cls)).body
    assert isinstance(found, ast.ClassDef)
    return found


def meanings(config: type[BaseModel]) -> dict[str, str]:
    """Each field's docstring."""
    return {
        ast.unparse(field.target): after.value.value
        for cls in reversed(config.__mro__)
        if issubclass(cls, core.Config)
        for field, after in pairwise(definition(cls).body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def spelt(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else json.dumps(value).replace('"', "")


def rows(config: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in config.model_fields.items():
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        if isinstance(default, BaseModel):
            yield from rows(type(default), f"{prefix}{name}.")
        elif config is not RunConfig or name not in ("data", "train", *BASES):
            choices = [f"`{each}`" for each in getattr(field.annotation, "__args__", ()) if isinstance(each, str)]
            listed = f" One of {', '.join(choices)}." if choices else ""
            shown = "" if default in (None, (), {}) else f"`{spelt(default)}`"
            yield f"| `{prefix}{name}` | {shown} | {meanings(config)[name]}{listed} |"


def table(title: str, config: type[BaseModel]) -> str:
    return "\n".join([f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|", *rows(config)])


def suggestions(name: str, settings: dict[str, core.Settings]) -> str:
    cells = (", ".join(f"`{key}={spelt(value)}`" for key, value in flattened(settings[each])) for each in RECIPES)
    return f"| {name} | {' | '.join(cells)} |"


def suggested_by(part: Named, data: core.DataSpec) -> dict[str, core.Settings]:
    early = {"data": getattr(part.cls, "data_defaults", {})}
    return {
        recipe: merged(early, part.cls.defaults(recipe, data), part.cls.run_defaults(recipe, data))
        for recipe in RECIPES
    }


def settings() -> str:
    parts = [Named.of(kind, name) for kind in BASES for name in installed(kind)]
    parts = [part for part in parts if part.cls.__module__.startswith(("gvae_backbones", "gvae_plugins"))]
    tables = [table("The top level", RunConfig), table("train", TrainConfig), table("data", DataConfig)]
    tables += [
        table(part.key if part.kind == "guide" else f"{part.kind}, for {part.name}", part.cls.config_class)
        for part in parts
        if part.cls.config_class.model_fields
    ]
    suggested = {"The recipe": RECIPES} | {f"`{part.name}`": suggested_by(part, EXAMPLE) for part in parts}
    on_sets = EXAMPLE.model_copy(update={"set_size": 2})
    suggested["`supervised`, on sets"] = suggested_by(Named.of("guide", "supervised"), on_sets)
    changes = [
        "## What recipes and parts change",
        "",
        "For grey images of 28 pixels; above 32×32, `conv-vae` has 4,000 steps. "
        "The Neural Statistician's `set_size` and batch grow with the classes, to 4 and 128 on Omniglot. "
        "A key with no section is the part's own, but for `latent_dim`.",
        "",
        "| From | `fast` | `paper` |",
        "|---|---|---|",
        *(suggestions(name, each) for name, each in suggested.items() if dict(flattened(each))),
    ]
    return "\n\n".join([*tables, "\n".join(changes)])


def summary(text: str | None) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap((text or "").partition("\n\n")[0], 110)]


def stub(cls: type) -> str:
    """A class's fields and signatures, each under the first paragraph of its docstring."""
    node, lines = definition(cls), []
    for member, after in pairwise([*node.body, None]):
        if isinstance(member, ast.AnnAssign) and ast.unparse(member.target) not in INTERNAL:
            lines += summary(after.value.value if isinstance(after, ast.Expr) else None)
            lines.append(f"{ast.unparse(member.target)}: {ast.unparse(member.annotation)}")
        elif isinstance(member, ast.FunctionDef) and member.name not in INTERNAL:
            lines += [*summary(ast.get_docstring(member)), *(f"@{ast.unparse(each)}" for each in member.decorator_list)]
            lines.append(f"def {member.name}({ast.unparse(member.args)}) -> {ast.unparse(member.returns)}: ...")
    bases = f"({', '.join(map(ast.unparse, node.bases))})" if node.bases else ""
    body = textwrap.indent("\n".join(lines), "    ")
    return "\n".join([*summary(ast.get_docstring(node)), f"class {node.name}{bases}:", body])


def interfaces() -> str:
    return "<!-- fmt: off -->\n```pyi\n" + "\n\n".join(map(stub, INTERFACES)) + "\n```"


def pages() -> dict[Path, str]:
    """Each page as it should be."""
    made = {Path(__file__).with_name("settings.md"): settings(), Path(__file__).with_name("plugins.md"): interfaces()}
    return {path: f"{path.read_text('utf-8').partition(MARK)[0]}{MARK}\n{text}\n" for path, text in made.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
