"""Labelled grids and animations, enlarged enough to read."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn import functional as F

from gvae_cli.data.arrays import in_data_units
from gvae_cli.data.config import Preprocess
from gvae_cli.data.files import atomic, check_suffix
from gvae_cli.data.rasters import JPEG, is_stack
from gvae_cli.render.text import font_for, legible, width_of

GAP, MARGIN, LINE = 2, 10, 20
SMALLEST_TILE = 80
MOST_CHANNELS = 16
LOSSY = (*JPEG, ".webp")


@dataclass(frozen=True)
class Panel:
    """A titled grid of images, with a caption over each column."""

    title: str
    images: Tensor | Sequence[Tensor]
    """Rows of [columns, *shape] in 0..1."""
    captions: Sequence[str] = ()
    labels: Sequence[str] = ()
    """A name for each row."""
    tile: int = SMALLEST_TILE
    """Images are enlarged to at least this many pixels."""
    originals: Tensor | None = None
    """[rows, *shape]: the image that each row was made from, which is drawn before it."""
    is_frame: bool = False
    """Whether it is one moment of an animation, in which each vector has a picture of its own."""


def write(pen: ImageDraw.ImageDraw, at: tuple[float, float], text: str, colour: str, anchor: str = "la") -> None:
    pen.text(at, legible(text), colour, font_for(text), anchor=anchor)


def to_image(x: Tensor, preprocess: Preprocess) -> Image.Image:
    """[*shape] in 0..1 → a picture like those that the model was given. A stack's channels stand one under another."""
    if x.dim() == 1:
        from gvae_cli.render.charts import portrait  # matplotlib is slow to import.

        return portrait(x, preprocess)
    x = (255 * (1 - x if preprocess.invert else x)).round().clamp(0, 255).to(torch.uint8)
    x = F.pad(x[:MOST_CHANNELS], (0, 0, 0, 1), value=255).flatten(0, 1)[None, :-1] if is_stack(x.shape) else x
    return Image.fromarray(x.permute(1, 2, 0).squeeze(2).numpy())


def tile(x: Tensor, preprocess: Preprocess, smallest: int = SMALLEST_TILE) -> Image.Image:
    image = to_image(x, preprocess)
    zoom = -(-smallest // max(x.shape[1:] or image.size))
    return image.resize((zoom * image.width, zoom * image.height), Image.Resampling.NEAREST)


def by_channel(panel: Panel) -> Panel:
    """Stacks, with a row for each channel."""
    rows = [channel[:, None] for row in panel.images for channel in row.unbind(1)[:MOST_CHANNELS]]
    count, names = panel.images[0].shape[1], panel.labels or [""] * len(panel.images)
    of = f" of {count}" * (count > MOST_CHANNELS)
    labels = [f"{name} channel {at + 1}{of}".strip() for name in names for at in range(min(count, MOST_CHANNELS))]
    return replace(panel, images=rows, labels=labels)


def draw_panel(panel: Panel, preprocess: Preprocess) -> Image.Image:
    if len(preprocess.shape) == 1 and not panel.is_frame:
        from gvae_cli.render.charts import chart  # matplotlib is slow to import.

        return chart(panel.title, list(panel.images), panel.captions, panel.originals, preprocess)
    if panel.originals is not None:
        rows = [torch.cat([original[None], row]) for original, row in zip(panel.originals, panel.images, strict=True)]
        panel = replace(panel, images=rows, captions=["original", *panel.captions])
    panel = by_channel(panel) if is_stack(preprocess.shape) else panel
    tiles = [[tile(x, preprocess, panel.tile) for x in row] for row in panel.images]
    width, height = (side + GAP for side in tiles[0][0].size)
    top = LINE * (bool(panel.title) + bool(panel.captions))
    side = max((width_of(label) + MARGIN for label in panel.labels), default=0)
    size = (max(side + width * len(tiles[0]), width_of(panel.title)), top + height * len(tiles))
    page = Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(page)
    write(pen, (0, 2), panel.title, "black")
    for column, caption in enumerate(panel.captions):
        write(pen, (side + (column + 0.5) * width, top - 4), caption, "#555", "ms")
    for row, label in enumerate(panel.labels):
        write(pen, (0, top + (row + 0.5) * height), label, "#555", "lm")
    for row, images in enumerate(tiles):
        for column, image in enumerate(images):
            left, upper = side + column * width, top + row * height
            pen.rectangle((left - 1, upper - 1, left + image.width, upper + image.height), "#ccc")
            page.paste(image, (left, upper))
    return page


def draw(panels: Sequence[Panel], preprocess: Preprocess) -> Image.Image:
    """The panels, one under another."""
    drawn = [draw_panel(panel, preprocess) for panel in panels]
    size = (
        max(each.width for each in drawn) + 2 * MARGIN,
        sum(each.height + MARGIN for each in drawn) + MARGIN,
    )
    page, top = Image.new("RGB", size, "white"), MARGIN
    for each in drawn:
        page.paste(each, (MARGIN, top))
        top += each.height + MARGIN
    return page


def gallery(title: str, blocks: Mapping[str, Image.Image], across: int) -> Image.Image:
    """Named pictures in a grid, under one title."""
    width = max(max(block.width, width_of(name) + 2 * MARGIN) for name, block in blocks.items())
    named = list(blocks.items())
    rows = [named[start : start + across] for start in range(0, len(named), across)]
    heights = [LINE + max(block.height for _, block in row) for row in rows]
    size = (max(width * len(rows[0]), width_of(title) + 2 * MARGIN), 2 * LINE + sum(heights))
    page, top = Image.new("RGB", size, "white"), 2 * LINE
    pen = ImageDraw.Draw(page)
    write(pen, (MARGIN, MARGIN), title, "#555")
    for row, height in zip(rows, heights, strict=True):
        for column, (name, block) in enumerate(row):
            write(pen, (column * width + MARGIN, top + 2), name, "black")
            page.paste(block, (column * width, top + LINE))
        top += height
    return page


def frames(panels: Sequence[Panel], preprocess: Preprocess) -> list[Image.Image]:
    """One frame for each column, there and back; a panel's rows stand side by side."""
    pages, count = [], max(len(panel.images[0]) for panel in panels)
    for step in range(count):
        moment = []
        for panel in panels:
            column = step * len(panel.images[0]) // count
            now = torch.stack([row[column] for row in panel.images])
            rows, labels = ([now], []) if panel.originals is None else ([panel.originals, now], ["original", "edited"])
            if now.dim() == 2:
                rows, labels = [torch.cat([each[:1] for each in rows])], []
            moment.append(Panel(f"{panel.title}: {panel.captions[column]}", rows, labels=labels, is_frame=True))
        pages.append(draw(moment, preprocess))
    size = (max(page.width for page in pages), pages[0].height)
    padded = [Image.new("RGB", size, "white") for _ in pages]
    for blank, page in zip(padded, pages, strict=True):
        blank.paste(page)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # Choosing 256 colours takes longer than all else.
        padded = list(pool.map(Image.Image.quantize, padded))
    return padded + padded[-2:0:-1]


def save(panels: Sequence[Panel], preprocess: Preprocess, path: Path) -> None:
    """A grid as .png, or an animation through the columns as .gif."""
    check_suffix(path, ".png", ".gif")
    with atomic(path) as temporary:
        if path.suffix.lower() == ".png":
            draw(panels, preprocess).save(temporary)
        else:
            first, *rest = frames(panels, preprocess)
            first.save(temporary, save_all=True, append_images=rest, duration=80, loop=0)


def sheet(images: Tensor, title: str = "", across: int = 8) -> Panel:
    """[N, *shape] as a grid; any cells left over stay empty."""
    across = min(across, len(images))
    return Panel(title, list(images.split(across)))


def save_each(images: Iterable[Tensor], preprocess: Preprocess, paths: Sequence[Path]) -> None:
    """Each image at its own size, in the format that its name asks for."""
    for x, path in zip(images, paths, strict=True):
        with atomic(path) as temporary:
            if is_stack(x.shape):
                from tifffile import imwrite  # Few data sets need it.

                values = in_data_units(x, preprocess).numpy()
                imwrite(temporary, values, imagej=True, metadata={"axes": "CYX"})
                continue
            to_image(x, preprocess).save(temporary, None, **({"quality": 95} if path.suffix.lower() in LOSSY else {}))
