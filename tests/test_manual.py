"""The manual says what the code does, and what it has shown keeps working."""

import ast
import runpy
from collections import Counter
from pathlib import Path

import typer

from gvae_cli.commands.app import app

ROOT = Path(__file__).parents[1]
RELEASED_FLAGS = {
    "train": "data labels attrs type group classes image-size backbone guide objective deform latent-dim "
    "recipe steps epochs minutes batch-size lr seed config opt out resume device json",
    "traverse": "dim image out rows steps span seed backbone device",
    "sample": "set count image out seed backbone device",
    "edit": "set out backbone device",
    "interpolate": "part out steps backbone device",
    "encode": "data labels split out backbone device",
    "eval": "data labels metrics report latents factors backbone device json",
    "fid": "pair data labels count features weights seed backbone device json",
    "fewshot": "ways shots data protocol split episodes pixels steps support query out seed backbone device json",
    "reproduce": "seeds recipe steps data features weights opt out dry-run device json",
    "explore": "port backbone device",
    "export": "out backbone",
    "inspect": "json",
    "list": "json",
}


def test_the_reference_pages_are_current():
    for path, text in runpy.run_path(str(ROOT / "docs/reference.py"))["pages"]().items():
        assert path.read_text("utf-8") == text, "Run: make docs"


def test_no_released_flag_is_lost():
    commands = typer.main.get_command(app).commands
    for name, flags in RELEASED_FLAGS.items():
        assert {f"--{flag}" for flag in flags.split()} <= {flag for each in commands[name].params for flag in each.opts}


def test_no_two_classes_share_a_name():
    files = (path for folder in ("gvae_cli", "backbones", "plugins") for path in (ROOT / folder).rglob("*.py"))
    nodes = (node for path in files for node in ast.parse(path.read_text("utf-8")).body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
