"""The paper's 737,280 squares, ovals and hearts, drawn on demand with the geometry of dSprites."""

import math

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from gvae_cli.data.column import Column
from gvae_cli.data.config import DataConfig, Preprocess
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.pixels import conform
from gvae_cli.data.readers.builtin import wanted
from gvae_cli.data.stores import Store

SHAPES = ("square", "oval", "heart")
GRID = {"shape": 3, "scale": 6, "orientation": 40, "x": 32, "y": 32}
SIDE = 64
STENCIL, STENCIL_SPAN = 512, 28.0
"""A stencil's side in its own cells, and in the pixels of a full-size sprite."""


def outlines() -> list[np.ndarray]:
    """Each shape at scale 1, as [points, 2] in pixels, y pointing down."""
    t = np.linspace(0, 2 * np.pi, 720)
    square = 9.6 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    oval = np.stack([12.8 * np.cos(t), 7.2 * np.sin(t)], 1)
    rise = 13 * np.cos(t) - 5 * np.cos(2 * t) - 2 * np.cos(3 * t) - np.cos(4 * t) + 2.18
    return [square, oval, np.stack([9.6 * np.sin(t) ** 3, -0.662 * rise], 1)]


def stencils() -> Tensor:
    """uint8 [3, STENCIL, STENCIL]"""
    drawn = []
    for outline in outlines():
        image = Image.new("L", (STENCIL, STENCIL))
        ImageDraw.Draw(image).polygon(((outline / STENCIL_SPAN + 0.5) * STENCIL).flatten().tolist(), fill=255)
        drawn.append(np.array(image))
    return torch.from_numpy(np.stack(drawn))


def factor_values(shape: Tensor, scale: Tensor, turn: Tensor, x: Tensor, y: Tensor) -> list[Tensor]:
    """Factor indices → the values that dSprites lists, with the shape still an index."""
    return [shape, 0.5 + scale / 10, turn * (2 * math.pi / 39), x / 31, y / 31]


class Sprites:
    """A store that draws the sprite of each index when it is asked for."""

    def __init__(self, shape: tuple[int, ...], device: torch.device | None = None) -> None:
        self.shape = shape
        self.stencils = stencils().to(device).flatten()
        self.pixels = torch.arange(SIDE, device=device) + 0.5

    def __len__(self) -> int:
        return math.prod(GRID.values())

    def take(self, index: Tensor) -> Tensor:
        index, factors = index[:, None, None], []
        for count in reversed(GRID.values()):
            factors.append(index % count)
            index = index // count
        shape, scale, angle, x, y = factor_values(*reversed(factors))
        across, down = self.pixels - (16 + 32 * x), self.pixels[:, None] - (16 + 32 * y)
        zoom = STENCIL / STENCIL_SPAN / scale
        cos, sin = zoom * angle.cos(), zoom * angle.sin()
        column = ((cos * across + STENCIL / 2) - sin * down).clamp_(0, STENCIL - 1).int()
        row = ((sin * across + STENCIL / 2) + cos * down).clamp_(0, STENCIL - 1).int()
        cell = row.add_(shape.int() * STENCIL).mul_(STENCIL).add_(column)
        return conform(self.stencils.index_select(0, cell.flatten()).view(-1, 1, SIDE, SIDE), self.shape)

    def resident(self, device: torch.device, room: int) -> Store:
        return Sprites(self.shape, device)


def sprite_columns(
    shape: np.ndarray, scale: np.ndarray, angle: np.ndarray, x: np.ndarray, y: np.ndarray
) -> dict[str, Column]:
    measured = {"scale": scale, "orientation": np.degrees(angle), "x": x, "y": y}
    return {"shape": Column(shape.astype(np.float64), SHAPES)} | {name: Column(v) for name, v in measured.items()}


def read(config: DataConfig, like: Preprocess | None) -> Dataset:
    preprocess = wanted((1, SIDE, SIDE), config, like)
    indices = np.indices(tuple(GRID.values()), np.int16).reshape(len(GRID), -1)
    columns = sprite_columns(*(value.numpy() for value in factor_values(*torch.from_numpy(indices))))
    factors = dict(zip(GRID, indices, strict=True))
    # The last orientation is a whole turn, and so a twin of the first.
    distinct = indices % np.array([count - (name == "orientation") for name, count in GRID.items()], np.int16)[:, None]
    serials = np.ravel_multi_index(tuple(distinct if config.split_version > 1 else indices), tuple(GRID.values()))
    return Dataset(
        "shapes",
        Sprites(preprocess.shape),
        preprocess,
        columns,
        ("shape",),
        factors=factors,
        hashes=np.asarray(serials),
    )
