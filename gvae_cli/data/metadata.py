"""Tables that lie among their images, as Hugging Face lays them out."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gvae_cli.data.files import is_clutter

if TYPE_CHECKING:
    from gvae_cli.data.tables import Table

NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
KEY, DEEPEST = "file_name", 3


def is_metadata(name: str) -> bool:
    return name.rpartition("/")[2] in NAMES and name.count("/") < DEEPEST


def metadata_in(folder: Path) -> list[str]:
    """Those in the folder itself, or in its folders of splits or classes."""
    found = (path for depth in range(DEEPEST) for name in NAMES for path in folder.glob("*/" * depth + name))
    return sorted(str(path) for path in found if not any(map(is_clutter, path.relative_to(folder).parts)))


def from_its_folder(table: "Table", source: Path) -> "Table":
    """Such a table names files from where it lies, so `1.png` in train/metadata.csv is train/1.png."""
    if table.path.name not in NAMES or KEY not in table.cells or source not in table.path.parent.parents:
        return table
    above, names = table.path.parent.relative_to(source).as_posix(), table.cells[KEY]
    return replace(table, cells=table.cells.assign(**{KEY: f"{above}/" + names.str.removeprefix("./")}))
