"""A trained model, as users hold it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gvae_cli.api.inputs import Examples, as_input, files_among, to_edit
from gvae_cli.api.outputs import outputs_for
from gvae_cli.config.backbones import admit
from gvae_cli.core import Dial, UserError
from gvae_cli.core.dial import FURTHEST
from gvae_cli.data.arrays import in_data_units, unscaled
from gvae_cli.data.pixels import with_channels
from gvae_cli.model.counterfactual import Start, counterfactual, edited_whole, wanted_latents
from gvae_cli.model.devices import pick_device
from gvae_cli.model.trained import Trained, Values
from gvae_cli.render import pictures, traversal
from gvae_cli.storage.runs import find_checkpoint

LARGEST_TILE = 200


class Model:
    """Methods take files, PIL images, arrays or tensors, one or many, and give batches as CPU tensors."""

    def __init__(self, trained: Trained) -> None:
        self.trained = trained
        self.preprocess = trained.header.preprocess

    @property
    def path(self) -> Path:
        return self.trained.path

    @property
    def names(self) -> list[str]:
        """The latents, as in `z1_rotation`, `z2_scale`, `z3`."""
        return self.trained.columns

    @property
    def dials(self) -> dict[str, Dial]:
        return {dial.name: dial for dial in self.trained.dials}

    def encode(self, examples: Examples) -> Tensor:
        """Posterior means, [N, D]."""
        return self.trained.encode(as_input(examples, self.preprocess)).mean

    def decode(self, z: Tensor | np.ndarray) -> Tensor:
        """[N, D] or [D] → [N, *shape], in 0..1, or in the units of the arrays that the model trained on."""
        latents = torch.atleast_2d(torch.as_tensor(z).float())
        if latents.shape[1:] != (len(self.names),):
            raise UserError(f"The model has {len(self.names)} latents, but was given the shape {tuple(latents.shape)}.")
        if not (latents.abs() <= 10 * FURTHEST).all():
            raise UserError(f"Latents must be finite, and within ±{10 * FURTHEST:,}.")
        return unscaled(self.trained.decode(latents), self.preprocess)

    def edit(
        self,
        examples: Examples,
        values: Values | None = None,
        /,
        *,
        rendered: bool = False,
        **dials: str | float | bool,
    ) -> Tensor | list[Tensor]:
        """The examples with dials set, as in `edit(images, smiling=True, age=60)`, in the units that `decode` gives.

        Each keeps its size, so images of several sizes come back as a list. `rendered` gives the decoder's rendering.
        """
        trained, preprocess, values = self.trained, self.preprocess, {**(values or {}), **dials}
        if rendered:
            return unscaled(counterfactual(trained, self.start(examples), values, rendered=True), preprocess)
        given = to_edit(examples, preprocess)
        start = Start.of(trained, torch.cat([x for x, _ in given]))
        edited = edited_whole(trained, start, wanted_latents(trained, start.z, values), [own for _, own in given])
        if trained.header.data.is_image:  # So that a grey file among colour ones stacks with them.
            edited = [with_channels(x, max(x.shape[1], preprocess.shape[0])) for x in edited]
        images = [in_data_units(x[0], preprocess) for x in edited]
        return torch.stack(images) if len({each.shape for each in images}) == 1 else images

    def start(self, examples: Examples) -> Start:
        return Start.of(self.trained, as_input(examples, self.preprocess))

    def sample(
        self, count: int = 32, values: Values | None = None, like: Examples | None = None, seed: int = 0
    ) -> Tensor:
        """New examples: like the training data or, given `like`, of the kind that those few examples share."""
        x = None if like is None else as_input(like, self.preprocess)
        return unscaled(self.trained.sample(count, values or {}, x, seed), self.preprocess)

    def traverse(
        self,
        dims: int | str | Sequence[int | str] = (),
        examples: Examples | None = None,
        *,
        out: str | Path | None = None,
        rows: int = 3,
        steps: int | None = None,
        span: float | None = None,
        seed: int = 0,
        rendered: bool = False,
        force: bool = False,
    ) -> Image.Image:
        """A labelled grid that sweeps each of `dims`, counted from 1 or named. `out` may be a .png or a .gif."""
        trained = self.trained
        dims = [dims] if isinstance(dims, int | str) else dims
        slots = [slot for dim in dims for slot in trained.slots(dim)] or traversal.shown_by_default(trained)
        if examples is None:
            start = traversal.starting_points(trained, rows, seed)
        elif rendered:
            start = self.start(examples)
        else:
            start = Start.showing(trained, to_edit(examples, self.preprocess), LARGEST_TILE)
        steps = steps or (25 if str(out).lower().endswith(".gif") else 9)
        panels = traversal.traversal(trained, start, slots, steps, span, rendered)
        if out is not None:
            with outputs_for(trained, files_among(examples), force).writing(path := Path(out).expanduser()):
                pictures.save(panels, self.preprocess, path)
        return pictures.draw(panels, self.preprocess)


def load(checkpoint: str | Path, device: str = "auto", backbone: str | type | None = None) -> Model:
    """Open a checkpoint file or a run folder. A model with your own backbone needs its class, or `file.py:Class`."""
    if backbone:
        admit(backbone)
    return Model(Trained.open(find_checkpoint(checkpoint), pick_device(device)))
