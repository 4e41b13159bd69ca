"""gvae inspect"""

from gvae_cli.commands.console import say_json, say_passages
from gvae_cli.commands.options import Checkpoint, Json


def inspect(checkpoint: Checkpoint, as_json: Json = False) -> None:
    """Describe a checkpoint, its dials and its settings."""
    from gvae_cli.render.description import model_tables, settings_table
    from gvae_cli.storage.header import read_header
    from gvae_cli.storage.runs import find_checkpoint

    header = read_header(path := find_checkpoint(checkpoint))
    if as_json:
        say_json({"path": str(path)} | header.model_dump(mode="json"))
    else:
        say_passages(table for table in (*model_tables(path, header), settings_table(header)) if table.rows)
