"""The examples that a model never trained on, read in the background."""

import logging
from concurrent.futures import Future, wait
from pathlib import Path
from threading import Lock, Thread, get_ident

import numpy as np

from gvae_cli.api.datasets import data_for, own_config
from gvae_cli.core import Results, UserError
from gvae_cli.data.config import NAMED
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.files import data_home
from gvae_cli.data.readers.archive import open_archive
from gvae_cli.explorer.starts import NamedStart, from_file
from gvae_cli.model.counterfactual import Start
from gvae_cli.model.trained import Trained
from gvae_cli.render import pictures
from gvae_cli.render.display import data_url
from gvae_cli.text import inert

AT_ONCE, PATIENCE = 12, 0.5
"""Examples in a reply, and the seconds that it waits for the data."""
GENERATED = ("shapes", "glyphs")


def held_out_data(trained: Trained) -> Dataset:
    source = trained.config.data.source
    if source in NAMED and source not in GENERATED and not (data_home() / source).is_dir():
        raise UserError(f"'{source}' is not in {data_home()}.")  # Reading it would start a download.
    data = data_for(trained)
    if not data.checked:
        raise UserError("The run does not record which were held out.")
    if not len(data.splits["unseen"]):
        raise UserError("The run held none out.")
    return data


def read_quietly(trained: Trained, result: Future[Dataset]) -> None:
    """What is said aloud of the data is about scores, and there are none here."""
    logger, own = logging.getLogger("gvae_cli"), get_ident()

    def from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != own

    logger.addFilter(from_elsewhere)
    try:
        result.set_result(held_out_data(trained))
    except Exception as error:
        result.set_exception(error)
    finally:
        logger.removeFilter(from_elsewhere)


def name_of(data: Dataset, row: int) -> str:
    return f"{Path(data.name).stem}-{row}" if data.ids is None else data.ids[row]


def file_of(trained: Trained, name: str) -> bytes | None:
    """An array or a named set has no file for each example."""
    if (own := own_config(trained)) is None or own.source in NAMED:
        return None
    if (source := Path(own.source)).suffix.lower() == ".zip" and not source.is_dir():
        with open_archive(source) as archive:
            return archive.read(name)
    return None if source.is_file() else (source / name).read_bytes()


class HeldOutStrip:
    def __init__(self, trained: Trained) -> None:
        self.trained, self.lock = trained, Lock()
        self.reading: Future[Dataset] | None = None

    def begun(self) -> Future[Dataset]:
        with self.lock:
            if self.reading is None:
                self.reading = Future()
                Thread(target=read_quietly, args=(self.trained, self.reading), daemon=True).start()
            return self.reading

    def data(self) -> Dataset:
        """A failure is not kept, as the data may be put back."""
        reading = self.begun()
        if error := reading.exception():
            self.reading = None
        if isinstance(error, UserError | OSError):
            # The remedy that follows the cause names flags of other commands.
            raise UserError(f"No held-out examples. {str(error).partition('. ')[0].rstrip('.')}.") from error
        return reading.result()

    def listed(self, first: int) -> Results | None:
        """Some examples from the `first` on, in a seeded order; or nothing, while the data is being read."""
        if not wait([self.begun()], PATIENCE).done:
            return None
        data = self.data()
        rows = data.pick("unseen", first + AT_ONCE)[first:]
        drawn = (data_url(pictures.to_image(x, data.preprocess)) for x in data.examples(rows))
        examples = [
            {"row": row, "name": inert(name_of(data, row)), "picture": picture}
            for row, picture in zip(rows.tolist(), drawn, strict=True)
        ]
        return {"examples": examples, "count": len(data.splits["unseen"])}

    def start(self, row: int) -> NamedStart:
        if row not in (data := self.data()).splits["unseen"]:
            raise UserError("That example is not held out. Reload the page.")
        name = name_of(data, row)
        try:
            file = file_of(self.trained, name)
        except (OSError, KeyError) as error:
            raise UserError(f"{name} can no longer be read from the model's data.") from error
        if file is None:
            return NamedStart(inert(name), Start.of(self.trained, data.examples(np.array([row]))))
        return from_file(self.trained, inert(name), file)
