"""Plots, as pictures."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Literal

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

from gvae_cli.core import Dial, Results
from gvae_cli.render.text import font_file, legible


@contextmanager
def figure(width: float, height: float, layout: Literal["constrained"] | None = "constrained") -> Iterator[Figure]:
    """Users' names may hold dollar signs, which must not start a formula."""
    with matplotlib.rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        yield Figure((width, height), layout=layout)


def picture(plot: Figure) -> Image.Image:
    for text in plot.findobj(Text):
        text.set_text(name := legible(text.get_text()))
        if not name.isascii():
            text.get_fontproperties().set_file(font_file(name))
    plot.savefig(buffer := BytesIO(), format="png", dpi=110)
    return Image.open(buffer)


def response_curves(curves: Results, dial: Dial | None = None) -> Image.Image:
    """The paper's Figure 6; or for a continuous dial, the same in its own units."""
    with figure(6, 3) as plot:
        axes = plot.subplots()
        across = np.array(curves["z"])
        if dial and not dial.classes:
            across = dial.offset + dial.unit * across
            axes.plot(across, across, ":", color="grey", label="as set")
            axes.set(xlabel=f"{dial.name} as set", ylabel="as read")
        else:
            axes.set(xlabel="value of the latent", ylabel="classifier's probability", ylim=(-0.03, 1.03))
        for label, values in curves.items():
            if label != "z":
                axes.plot(across, values, label=label)
        axes.legend(fontsize=8, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
        return picture(plot)


def heat_map(information: Results) -> Image.Image:
    shares = np.array(information["shares"])
    with figure(3 + 0.6 * shares.shape[1], 1.5 + 0.25 * len(shares)) as plot:
        axes = plot.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.set_xticks(range(shares.shape[1]), list(map(legible, information["factors"])), rotation=45, ha="right")
        axes.set_yticks(range(len(shares)), list(map(legible, information["latents"])))
        for (row, column), share in np.ndenumerate(shares):
            axes.text(
                column,
                row,
                f"{share:.2f}",
                ha="center",
                va="center",
                size=8,
                color="white" if share > 0.55 else "black",
            )
        return picture(plot)
