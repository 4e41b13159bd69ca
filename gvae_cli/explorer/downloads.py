"""What the Download button gives."""

import re
import zlib
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from gvae_cli.api import Model
from gvae_cli.core import UserError
from gvae_cli.data.rasters import SUFFIXES
from gvae_cli.explorer.starts import NamedStart
from gvae_cli.model.counterfactual import counterfactual
from gvae_cli.model.trained import Values
from gvae_cli.render import pictures
from gvae_cli.render.display import png

SMALLEST_SIDE, LONGEST_STEM = 512, 180
"""In pixels, of a picture that has no file; and in bytes."""


def file_name(stem: str, values: Values, suffix: str) -> str:
    """As in `cat_smiling=true_age=60.jpg`. One that is cut short still differs with the values."""
    words = [f"{key}={value:z.12g}" if isinstance(value, float) else f"{key}={value}" for key, value in values.items()]
    whole = re.sub(r'[\x00-\x1f\\/:*?"<>|]', "-", "_".join([stem, *(words or ["unedited"])])).encode()
    if len(whole) > LONGEST_STEM:
        return f"{whole[:LONGEST_STEM].decode(errors='ignore')}_{zlib.crc32(whole):08x}{suffix}"
    return whole.decode() + suffix


def edited_file(model: Model, name: PurePosixPath, file: bytes, values: Values) -> bytes:
    """A file is read and written by its contents, so any image's suffix serves for one that has none."""
    with TemporaryDirectory(prefix="gvae-") as folder:
        copy = Path(folder, "image" + (name.suffix if name.suffix.lower() in SUFFIXES else ".png"))
        copy.write_bytes(file)
        try:
            model.edit_files(copy, values, out=(out := Path(folder, "edited")))
        except UserError as error:
            raise UserError(str(error).replace(str(copy), name.name)) from error
        return (out / copy.name).read_bytes()


def download(model: Model, chosen: NamedStart, values: Values) -> tuple[str, bytes]:
    """A name and the contents."""
    name = PurePosixPath(chosen.name)
    if chosen.file is not None:
        return file_name(name.stem, values, name.suffix), edited_file(model, name, chosen.file, values)
    x = counterfactual(model.trained, chosen.start, values)[0]
    image = pictures.tile(x, model.preprocess, SMALLEST_SIDE if model.trained.header.data.is_image else 1)
    return file_name(name.name, values, ".png"), png(image)
