"""The picture of a run's training and validation curves."""

import math
from itertools import groupby

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from PIL import Image

from gvae_cli.core import Results
from gvae_cli.render.plots import figure, picture
from gvae_cli.storage.header import Cooling

MOST_DIALS, ACROSS = 10, 3
WIDTH, HEIGHT = 4.0, 3.0
"""Of a panel, in inches."""
LINES = {"train": ("training", "#8a94a6"), "val": ("validation", "#2563c9")}


def panels(history: list[Results], baseline: Results) -> dict[str, tuple[str, float | None]]:
    """Metric → its title and its baseline."""
    dials = {}
    for key in dict.fromkeys(key for line in history for key in line):
        metric, _, name = key.removeprefix("val_").partition("/")
        if key.startswith("val_") and metric in ("accuracy", "r2"):
            title = f"{name}: {'R²' if metric == 'r2' else metric}"
            dials[f"{metric}/{name}"] = (title, baseline["dials"].get(name, {}).get(metric))
    first = {"loss": ("Loss", None), "squared_error": ("Squared error", baseline.get("squared_error"))}
    return first | dict(list(dials.items())[:MOST_DIALS])


def points_of(history: list[Results], key: str) -> list[tuple[int, float]]:
    return [(line["step"], line[key]) for line in history if key in line]


def put_ticks(axes: Axes, metric: str) -> None:
    axes.locator_params(nbins=5)
    axes.locator_params("x", integer=True)
    if metric.startswith("accuracy/"):
        axes.locator_params("y", steps=[1, 2, 5, 10])
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def curves(history: list[Results], baseline: Results, kept_step: int | None, cooling: Cooling | None) -> Image.Image:
    """`baseline` is on the validation images."""
    shown = panels(history, baseline)
    columns, rows = min(ACROSS, len(shown)), math.ceil(len(shown) / ACROSS)
    with figure(WIDTH * columns, HEIGHT * rows + 0.4, layout=None) as plot:
        across, down = 1 / (WIDTH * columns), 1 / (HEIGHT * rows + 0.4)
        plot.subplots_adjust(0.8 * across, 0.55 * down, 1 - 0.2 * across, 1 - 0.8 * down, wspace=0.28, hspace=0.5)
        handles: dict[str, Artist] = {}
        for number, (metric, (title, trivial)) in enumerate(shown.items(), 1):
            axes = plot.add_subplot(rows, columns, number, xlabel="step")
            axes.set_title(title, y=1)
            for prefix, (label, colour) in LINES.items():
                points = points_of(history, f"{prefix}_{metric}")
                for _, stretch in groupby(points, lambda point: cooling and point[0] > cooling.step):
                    (handles[label],) = axes.plot(*zip(*stretch, strict=True), ".-", color=colour, markersize=4)
            if cooling:
                handles[f"cooling down from step {cooling.origin:,}"] = axes.axvspan(
                    cooling.step, history[-1]["step"], color="#e6ecf5"
                )
            if trivial is not None:
                handles["baseline on validation"] = axes.axhline(trivial, color="#b3261e", linestyle=":")
            if kept_step:
                handles["kept model"] = axes.axvline(kept_step, color="#1b7f4b", linestyle="--", linewidth=1)
            if metric.startswith("accuracy/"):
                axes.set_ylim(top=min(1.02, axes.get_ylim()[1]))
            put_ticks(axes, metric)
        plot.legend(handles.values(), handles, loc="upper center", ncols=len(handles), frameon=False)
        return picture(plot)


def overlaid(histories: dict[str, list[Results]]) -> Image.Image | None:
    """Several runs' validation curves, and their training curves more faintly. None if no run has any."""
    if not (histories := {name: own for name, own in histories.items() if any("val_loss" in line for line in own)}):
        return None
    shown = panels([line for own in histories.values() for line in own], {"dials": {}})
    columns, rows = min(ACROSS, len(shown)), math.ceil(len(shown) / ACROSS)
    with figure(WIDTH * columns, HEIGHT * rows + 0.6) as plot:
        handles: dict[str, Artist] = {}
        for number, (metric, (title, _)) in enumerate(shown.items(), 1):
            axes = plot.add_subplot(rows, columns, number, xlabel="step", title=title)
            for at, (name, history) in enumerate(histories.items()):
                for prefix, style, width in (("train", ":x", 0.8), ("val", "-o", 1.5)):
                    if points := points_of(history, f"{prefix}_{metric}"):
                        (handles[name],) = axes.plot(
                            *zip(*points, strict=True), style, color=f"C{at}", markersize=3, linewidth=width
                        )
            put_ticks(axes, metric)
        title = "Solid on validation examples, and dotted with crosses on training examples"
        plot.legend(handles.values(), handles, loc="outside upper center", ncols=4, frameon=False, title=title)
        return picture(plot)
