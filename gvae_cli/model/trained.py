"""A trained model, ready for inference in float32."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file
from torch import Tensor

from gvae_cli.config.parts import require_installed
from gvae_cli.core import Dial, ExportedLatents, ModelLatents, Posterior, UserError
from gvae_cli.core.dial import PRIOR_SPAN, is_step
from gvae_cli.core.errors import choose
from gvae_cli.model.devices import seed_all
from gvae_cli.model.guided_vae import GuidedVae
from gvae_cli.storage.checkpoint import below
from gvae_cli.storage.header import Header, read_header

log = logging.getLogger(__name__)

Value = str | float | bool
Values = Mapping[str, Value | Sequence[Value] | np.ndarray | Tensor]
"""Dial or latent → the value to set it to, or a step such as `+=10`: one for all examples, or one for each."""
Changes = Values | Mapping[int, float | Tensor]
"""Or a latent's number, from 1 → its raw value."""


def listed(value: Any) -> list[Any]:
    """One value or several. Among several, a missing one is None, and leaves its example as it is."""
    given = value.tolist() if hasattr(value, "tolist") else value
    return [None if pd.isna(each) else each for each in given] if isinstance(given, list | tuple) else [given]


class Trained:
    """Takes and gives CPU tensors. Examples are [N, *shape] in 0..1, and latents are the exported ones."""

    def __init__(self, path: Path, header: Header, weights: dict[str, Tensor], device: torch.device) -> None:
        self.path, self.header, self.device = path, header, device
        self.config, self.dials, self.names = header.config, header.dials, header.names
        with torch.random.fork_rng([]):
            self.network = GuidedVae(header.config, header.data)
        try:
            self.network.load_state_dict(below("model/", weights) if header.kind == "resume" else weights)
        except RuntimeError as error:
            raise UserError(f"The weights in {path} do not fit the networks that its settings describe.") from error
        self.network.to(device, memory_format=torch.channels_last).eval().requires_grad_(False)  # type: ignore[call-overload]
        self.chunk = max(8, min(512, 2**19 // header.data.values))

    @classmethod
    def open(cls, path: Path, device: torch.device) -> "Trained":
        if not (header := read_header(path)).finished:
            log.info("%s is unfinished, at step %s. `gvae train --resume` continues its run.", path, f"{header.step:,}")
        require_installed(header.config, path)
        return cls(path, header, load_file(path), device)

    @property
    def columns(self) -> list[str]:
        return [f"z{i}_{name}" if name else f"z{i}" for i, name in enumerate(self.names, 1)]

    @property
    def guided(self) -> int:
        """How many latents, from the first on, are guided."""
        return self.network.guided

    @property
    def settable_dials(self) -> list[Dial]:
        """The guides' dials that have values to set."""
        return [dial for dial in self.dials if dial.kind != "embedding" and dial.slots[0] < self.guided]

    @property
    def keeps_originals(self) -> bool:
        """Whether edits of attributes change the example, and do not put a rendering in its place."""
        return self.config.edit.method == "blend"

    @property
    def blends(self) -> bool:
        """The same, of images."""
        return self.keeps_originals and self.header.data.is_image

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Repeatable draws that leave the caller's generators as they were."""
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            seed_all(self.device, seed)
            yield

    def placed(self, x: Tensor) -> Tensor:
        if x.dim() == 2 and not self.network.backbone.takes_gaps and x.isnan().any():
            raise UserError(f"Some values are missing, which the backbone {self.config.backbone.name} can't mask.")
        return x.to(self.device)

    def encodings(self, x: Tensor | Iterable[Tensor], draw: bool = False) -> Iterator[Posterior]:
        """Each example alone, a chunk at a time. `x` may come in chunks."""
        for chunk in x.split(self.chunk) if isinstance(x, Tensor) else x:
            found = self.network.encode(self.placed(chunk), draw)
            yield Posterior(found.mean.cpu(), found.logvar.cpu())

    def encode(self, x: Tensor | Iterable[Tensor], draw: bool = False) -> Posterior:
        means, logvars = zip(*((each.mean, each.logvar) for each in self.encodings(x, draw)), strict=True)
        return Posterior(torch.cat(means), torch.cat(logvars))

    def decode(self, z: ExportedLatents, draw: bool = False) -> Tensor:
        return torch.cat([self.network.decode(chunk.to(self.device), draw).cpu() for chunk in z.split(self.chunk)])

    def edited(self, before: ExportedLatents, after: ExportedLatents) -> ModelLatents:
        return self.network.edited(before.to(self.device), after.to(self.device)).cpu()

    def render(self, z: ModelLatents, draw: bool = False, like: Tensor | None = None) -> Tensor:
        given, chunks = like if like is None else like.to(self.device), z.split(self.chunk)
        return torch.cat([self.network.render(chunk.to(self.device), draw, given).cpu() for chunk in chunks])

    def decode_edit(self, before: ExportedLatents, after: ExportedLatents) -> Tensor:
        return self.render(self.edited(before, after))

    def embed(self, x: Tensor) -> Tensor:
        """With `pool`, encodes sets of examples. Both work on the model's device."""
        return self.network.backbone.embed(x)

    def pool(self, embedded: Tensor) -> Posterior:
        return self.network.exported(self.network.backbone.pool(embedded))

    def prior(self, count: int, seed: int, spread: float = 1.0) -> Tensor:
        """[count, D] latents. A dial with classes gets a class, since the codes between them mean nothing."""
        generator = torch.Generator().manual_seed(seed)
        z = spread * torch.randn(count, len(self.names), generator=generator)
        for dial in self.dials:
            if dial.kind == "choice":
                levels = torch.tensor(dial.levels)
                turns = [torch.randperm(len(levels), generator=generator) for _ in range(count // len(levels) + 1)]
                z[:, dial.slots] = levels[torch.cat(turns)[:count]]
        return z

    def drawn(self, count: int, seed: int, spread: float = 1.0) -> Tensor:
        """[count, D] latents like the training examples', from the fitted density if there is one."""
        if self.network.density is None or not self.header.finished:
            return self.prior(count, seed, spread)
        z = self.network.density.draw(count, torch.Generator().manual_seed(seed), spread)
        for dial in self.dials:
            if dial.kind == "choice":
                z[:, dial.slots] = torch.tensor(dial.levels)[dial.read(z[:, dial.slots])]
        return z

    def like(self, x: Tensor, count: int) -> Tensor:
        """[count, D] latents for more examples like `x`, taken as one set."""
        posterior = self.network.backbone.pool(self.embed(x.to(self.device))[None])
        drawn = posterior.mean.expand(count, -1)
        if self.header.data.set_size == 1:  # A set's examples vary by their private latents, in one context.
            drawn = Posterior(drawn, posterior.logvar).sample()
        return self.network.exported(Posterior(drawn, torch.zeros_like(drawn))).mean.cpu()

    def samples(self, count: int, values: Values, like: Tensor | None, seed: int) -> Iterator[Tensor]:
        """A chunk at a time. Until the last, torch's generators are the samples' own."""
        with self.seeded(seed):
            z = self.drawn(count, seed) if like is None else self.like(like, count)
            wanted = self.set(z, values)
            # A fresh draw has nothing of its own to keep, and so takes what goes with its values. A model that blends
            # has too many latents for erasure to carry that, and gets it by an edit.
            before = wanted if like is None and not self.blends else z
            for pair in zip(before.split(self.chunk), wanted.split(self.chunk), strict=True):
                yield self.render(self.edited(*pair), True, like)

    def sample(self, count: int, values: Values, like: Tensor | None, seed: int) -> Tensor:
        return torch.cat(list(self.samples(count, values, like, seed)))

    def dial_at(self, slot: int) -> Dial | None:
        return next((dial for dial in self.dials if slot in dial.slots), None)

    def span(self, slot: int) -> tuple[float, float]:
        """The range that a traversal or a slider covers."""
        return getattr(self.dial_at(slot), "span", None) or PRIOR_SPAN

    def slots(self, name: str | int) -> tuple[int, ...]:
        """The slots, counted from 0, that `1`, `z1`, a dial's name, a slot's or a class's means."""
        known: dict[str, tuple[int, ...]] = {
            each: (slot,)
            for dial in self.dials
            if len(dial.slots) > 1
            for each, slot in zip(dial.classes, dial.slots, strict=False)
            if not each.isdecimal()
        }
        known |= {each: (slot,) for slot, each in enumerate(self.names) if each}
        known |= {dial.name: dial.slots for dial in self.dials}
        if name not in known and (match := re.fullmatch(r"[zZ]?(-?\d+)", str(name))):
            if not 1 <= int(match[1]) <= len(self.names):
                raise UserError(f"There is no latent {name}: they count from 1 to {len(self.names)}.")
            return (int(match[1]) - 1,)
        columns = {column: (slot,) for slot, column in enumerate(self.columns)}
        return (columns | known)[choose("dial", str(name), known | columns)]

    def named_dial(self, name: str | int) -> Dial | None:
        """The dial, if this is its own name, and not a latent's."""
        dial = self.dial_at(self.slots(name)[0])
        return dial if dial and isinstance(name, str) and dial.name.casefold() == name.strip().casefold() else None

    def set(self, z: ExportedLatents, values: Changes) -> ExportedLatents:
        """A copy of `z` with dials set in their own units, and single latents, by name or number, as they are."""
        z = z.clone()
        for name, value in values.items():
            slots = self.slots(name)
            dial = self.named_dial(name) or Dial(name=str(name), kind="linear", slots=slots)
            if len(each := listed(value)) not in (1, len(z)):
                raise UserError(f"'{name}' was given {len(each):,} values for {len(z):,} examples.")
            if len(each) == 1 and not is_step(each[0]) and each[0] is not None:
                z[:, slots] = z.new_tensor(dial.latents(each[0]))
                continue
            pairs = zip(each * (len(z) // len(each)), z[:, slots].tolist(), strict=True)
            z[:, slots] = z.new_tensor([now if one is None else dial.latents(one, now[0]) for one, now in pairs])
        return z
