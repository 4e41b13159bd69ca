"""What the page starts from: a random draw, a file or an example of the data."""

from dataclasses import dataclass
from io import BytesIO

from gvae_cli.core import Results
from gvae_cli.data.pixels import from_pixels
from gvae_cli.data.rasters import read_image
from gvae_cli.explorer.description import positions
from gvae_cli.model.counterfactual import Start, counterfactual, wanted_latents
from gvae_cli.model.trained import Trained, Values
from gvae_cli.render import pictures, traversal
from gvae_cli.render.display import data_url

LARGEST_VIEW = 768


@dataclass(frozen=True)
class NamedStart:
    name: str
    start: Start
    file: bytes | None = None
    """The contents of the file that it came from, if it did."""


def from_seed(trained: Trained, seed: int) -> NamedStart:
    return NamedStart(f"random-{seed}", traversal.starting_points(trained, 1, seed % 2**63))


def from_file(trained: Trained, name: str, file: bytes) -> NamedStart:
    given = from_pixels(read_image(BytesIO(file), name), trained.header.preprocess, name)
    return NamedStart(name, Start.showing(trained, [given], LARGEST_VIEW), file)


def view(trained: Trained, start: Start, values: Values) -> Results:
    """The picture with dials set, and where that leaves each control."""
    wanted = trained.set(start.z, values) if start.x is None else wanted_latents(trained, start.z, values)
    image = pictures.to_image(counterfactual(trained, start, values)[0], trained.header.preprocess)
    return {"picture": data_url(image, quick=True)} | positions(trained, wanted)
