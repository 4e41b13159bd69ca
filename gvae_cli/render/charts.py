"""Vectors as pictures: a signal is a curve, and other features stand under their names, in their own units."""

import math
import re
import textwrap
from collections.abc import Sequence

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from PIL import Image
from torch import Tensor

from gvae_cli.data.config import Preprocess
from gvae_cli.data.features import as_frame, features_of, with_spans
from gvae_cli.data.signals import is_monotonic, place
from gvae_cli.render.plots import figure, picture
from gvae_cli.render.text import legible

MOST_FEATURES, MOST_ROWS, MOST_COLUMNS = 20, 2, 32
BLUE, CURVES = "#2563c9", 3.0
"""The second is a height in inches."""


def named(preprocess: Preprocess) -> dict[str, slice]:
    """The features that are no part of a signal."""
    signal = range(*preprocess.signal or (0,))
    return {each.name: span for each, span in with_spans(features_of(preprocess)) if span.start not in signal}


def shown(value: object) -> str:
    if isinstance(value, str):
        return value
    return "missing" if not isinstance(value, float) or math.isnan(value) else f"{float(f'{value:.4g}'):g}"


def short(text: str, most: int) -> str:
    return legible(text if len(text) <= most else f"{text[: most - 1]}…")


def changes(x: Tensor, reference: Tensor, spans: dict[str, slice]) -> dict[str, np.ndarray]:
    """[N, F], [F] → [N] for each feature, as a share of its range. Those that change most come first."""
    change = (x - reference).nan_to_num().numpy()
    found = {
        name: change[:, span.start] if span.stop - span.start == 1 else change[:, span].max(1) / 2
        for name, span in spans.items()
    }
    return dict(sorted(found.items(), key=lambda pair: -np.abs(pair[1]).max()))


def changed_features(x: Tensor, edited: Tensor, preprocess: Preprocess, most: int) -> list[tuple[str, str, str]]:
    """Of one example: the name, and the values before and after."""
    frame = as_frame(torch.stack([x, edited]), preprocess)
    names = [name for name, change in changes(edited[None], x, named(preprocess)).items() if change.any()]
    return [(name, shown(frame[name][0]), shown(frame[name][1])) for name in names[:most]]


def draw_curves(axes: Axes, x: Tensor, preprocess: Preprocess, labels: Sequence[str], original: Tensor | None) -> None:
    """[N, F], from cool to warm."""
    assert preprocess.signal
    part = slice(*preprocess.signal)
    low, high = preprocess.low[part.start], preprocess.high[part.start]
    names = [each.name for each, span in with_spans(features_of(preprocess)) if part.start <= span.start < part.stop]
    places = np.array(list(map(place, names)))
    places = places if is_monotonic(places) else np.arange(1.0, len(names) + 1)
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(x))) if len(x) > 1 else [BLUE]
    for at, (curve, colour) in enumerate(zip(low + (high - low) * x[:, part], colours, strict=True)):
        axes.plot(places, curve, color=colour, linewidth=1.1, label=labels[at] if labels else None)
    if original is not None:
        axes.plot(places, low + (high - low) * original[part], color="#b3261e", linewidth=0.7, label="original")
    axes.set_xlabel(re.sub(r"[\d.,_]+", " ", names[0]).strip(), size=9)
    axes.set(xlim=(places[0], places[-1]), ylim=(low - 0.03 * (high - low), high + 0.03 * (high - low)))


def draw_values(
    axes: Axes, x: Tensor, preprocess: Preprocess, captions: Sequence[str], original: Tensor | None
) -> None:
    """[N, F] as a table, with a column for each. Red has risen from the original or the mean, and blue has fallen."""
    if original is not None:
        x, captions = torch.cat([original[None], x]), ["original", *captions]
    change = changes(x, x.mean(0) if original is None else original, spans := named(preprocess))
    names, frame = [name for name in spans if name in list(change)[:MOST_FEATURES]], as_frame(x, preprocess)
    axes.imshow([change[name] for name in names], cmap="RdBu_r", vmin=-1.6, vmax=1.6, aspect="auto")
    for row, name in enumerate(names):
        for column, value in enumerate(frame[name]):
            axes.text(column, row, short(shown(value), 9), ha="center", va="center", size=8)
    axes.set_yticks(range(len(names)), [short(name, 32) for name in names], size=9)
    axes.set_xticks(range(len(captions)), [short(each, 11) for each in captions], size=8)
    axes.tick_params(length=0, labeltop=not preprocess.signal, labelbottom=bool(preprocess.signal))
    axes.spines[:].set_visible(False)
    if len(names) < len(spans):
        axes.set_xlabel(f"The {len(names)} of {len(spans):,} features that change most", size=8)


def chart(
    title: str, rows: Sequence[Tensor], captions: Sequence[str], originals: Tensor | None, preprocess: Preprocess
) -> Image.Image:
    """Each of the first rows, [N, F], side by side."""
    rows, count = list(rows[:MOST_ROWS]) if captions else [torch.cat(list(rows))], len(named(preprocess))
    heights = [CURVES] * bool(preprocess.signal) + [0.6 + 0.22 * min(count, MOST_FEATURES)] * bool(count)
    width = 2.4 + max(0.55 * (min(len(rows[0]), MOST_COLUMNS) + 1), 3.6) if count else 6
    with figure(width * len(rows), sum(heights) + 0.3) as plot:
        grid = plot.subplots(len(heights), len(rows), squeeze=False, height_ratios=heights)
        cut = f" (the first {MOST_COLUMNS})" * (count > 0 and len(rows[0]) > MOST_COLUMNS)
        plot.suptitle(textwrap.shorten(title, 120) + cut, x=0, ha="left", size=11)
        for at, row in enumerate(rows):
            original = None if originals is None else originals[at]
            if preprocess.signal:
                draw_curves(grid[0, at], row, preprocess, captions, original)
            if count:
                draw_values(grid[-1, at], row[:MOST_COLUMNS], preprocess, captions[:MOST_COLUMNS], original)
        if preprocess.signal and captions:
            grid[0, -1].legend(
                fontsize=8, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5), ncols=len(captions) // 13 + 1
            )
        return picture(plot).convert("RGB")


def portrait(x: Tensor, preprocess: Preprocess, original: Tensor | None = None) -> Image.Image:
    """One vector, [F]: its signal, or else a bar for each of its first features, across the training range."""
    with figure(4.4, 3.3, layout=None) as plot:
        if preprocess.signal:
            draw_curves(axes := plot.add_axes((0.14, 0.14, 0.82, 0.83)), x[None], preprocess, ["edited"], original)
            if original is not None:
                axes.legend(frameon=False)
            return picture(plot).convert("RGB")
        spans, frame = list(named(preprocess).items())[:MOST_FEATURES], as_frame(x[None], preprocess)
        axes, rows = plot.add_axes((0.4, 0.02, 0.44, 0.96), xlim=(0, 1)), range(len(spans))
        axes.barh(rows, [span.stop - span.start == 1 for _, span in spans], 0.7, color="#e6ecf5")
        axes.barh(
            rows, [float(x[span.start]) if span.stop - span.start == 1 else 0 for _, span in spans], 0.7, color=BLUE
        )
        for row, (name, _) in enumerate(spans):
            axes.text(-0.03, row, short(name, 26), ha="right", va="center", size=8)
            axes.text(1.03, row, short(shown(frame[name][0]), 10), va="center", size=8)
        axes.set(ylim=(len(spans) - 0.5, -0.5))
        axes.set_axis_off()
        return picture(plot).convert("RGB")
