"""Prints each dependency that has a lower bound, pinned to it, as pip's constraints."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
for group in (project["dependencies"], *project["optional-dependencies"].values()):
    for requirement in group:
        if found := re.match(r"([\w-]+)>=([\d.]+)", requirement):
            print(f"{found[1]}=={found[2]}")
