"""For a change in one place, such as a smile: the decoder's rendering takes over there, and the rest is kept."""

import torch
from torch import Tensor

from gvae_cli.model.editing.filters import blurred, ramp, standing_out
from gvae_cli.model.editing.paint import Paint

DETAIL, TONE = 2.3, 3.0
"""Radii. What is finer than the first is an outline, and what is broader than the second is the image's tone."""
FAINT = 0.01
DRIFT, OUTLINE = 0.1, 0.34
"""Shares of the largest change. Below the first a change is left out, and above the second an outline is covered."""
OPAQUE = (0.15, 0.3)
"""So large a change is covered even where it is smooth, as the middle of a fringe is."""


def redrawn(x: Tensor, old: Tensor, new: Tensor) -> Paint:
    """From images and two renderings of each, all [N, C, H, W].

    Where outlines move, the image's own would stay behind as a ghost, so there only its tone is kept. A smooth change
    is added to the image, and a faint one is the decoder's drift.
    """

    def size(change: Tensor) -> Tensor:
        return blurred(change.square().mean(1, keepdim=True), DETAIL).sqrt()

    change = new - old
    amount, outlines = size(change), size(change - blurred(change, DETAIL))
    cover = torch.maximum(ramp(standing_out(outlines, OUTLINE, FAINT), 1, 1.5), ramp(amount, *OPAQUE))
    cover = ramp(blurred(cover, DETAIL), 0.1, 0.6)
    reach = torch.maximum(ramp(standing_out(amount, DRIFT, FAINT), 1, 2), cover)
    return Paint(reach * change + cover * (old + blurred(x - old, TONE)), cover)
