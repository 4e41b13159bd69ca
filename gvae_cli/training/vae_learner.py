"""Trains a `GuidedVae`."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from gvae_cli.config.plan import Plan
from gvae_cli.core import Batch, Dial, Frozen, Posterior, Step, Terms, add_terms
from gvae_cli.model.calibration import calibrated
from gvae_cli.model.devices import pick_precision
from gvae_cli.model.guided_vae import GuidedVae
from gvae_cli.storage import checkpoint
from gvae_cli.storage.header import Header, Position, read_header, slot_names
from gvae_cli.storage.runs import Run
from gvae_cli.storage.sharing import for_sharing
from gvae_cli.training.inheriting import inherit
from gvae_cli.training.learner import Learner, Tensors
from gvae_cli.training.muon import Muon, hidden_matrices
from gvae_cli.training.parallel import World

STARTING_IMAGES, FINISHING_IMAGES, DENSITY_IMAGES = 500, 40_000, 5000
RANGE_IMAGES, RANGE_TAIL = 1000, 0.002
FORMED = 50
"""Before so many steps the latents have no clusters for a mixture to find."""
BUILT_IN = ("gvae_backbones.", "gvae_plugins.")


class VaeLearner(Learner):
    """A step updates the model, and then each adversary. Nothing in it reads a value back from the device."""

    network: GuidedVae
    graphable = True

    def __init__(self, plan: Plan, world: World, parent: GuidedVae | None = None) -> None:
        self.plan, self.config, self.device = plan, plan.config.train, world.device
        self.network = model = GuidedVae(plan.config, plan.spec)
        examples, device = plan.data.training_sample(STARTING_IMAGES), world.device
        for part in model.parts[parent is not None :]:
            part.start_from(examples)
        if parent is not None:
            inherit(model, parent)
        for helper in model.modules():
            if isinstance(helper, Frozen):
                helper.load(device)
        model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        model.autocast = pick_precision(self.config.precision, device)
        self.scaler = torch.amp.GradScaler(device.type, enabled=model.autocast == torch.float16)
        self.fingerprint = plan.data.fingerprint(plan.spec.attributes)
        self.progress = torch.zeros((), device=device)
        self.finished_dials: list[Dial] = []
        """With what is known only once training is over."""
        self.adversaries = model.adversaries()
        self.rivals = [[p for p in each.parameters() if p.requires_grad] for each in self.adversaries]
        self.run_adversaries = [world.replicate(each) for each in self.adversaries]
        self.train_adversaries(False)
        self.run_model: Callable[..., tuple[Terms, Step]] = world.replicate(model)
        if self.config.replay == "compile":
            self.run_model = torch.compile(self.run_model)
        options: dict[str, Any] = {"fused": True, "capturable": device.type == "cuda"}
        warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        self.lr = torch.tensor(self.config.lr, device=device)
        matrices = hidden_matrices(model.backbone) if self.config.optimiser == "muon" else []
        adam = torch.optim.Adam(
            [p for p in self.parameters if not any(p is matrix for matrix in matrices)],
            lr=self.lr,
            betas=self.config.betas,
            weight_decay=self.config.weight_decay,
            decoupled_weight_decay=self.config.decoupled,
            **options,
        )
        self.model_optimisers: list[torch.optim.Optimizer] = [adam]
        if matrices:
            self.model_optimisers.append(
                Muon(matrices, self.lr, self.config.weight_decay, model.autocast or torch.float32)
            )
        self.rival_optimisers = [
            each.optimiser(own, **options) for each, own in zip(self.adversaries, self.rivals, strict=True)
        ]
        self.optimisers = [*self.model_optimisers, *self.rival_optimisers]

    def train_adversaries(self, on: bool) -> None:
        for own in self.rivals:
            for parameter in own:
                parameter.requires_grad_(on)

    def advance(self, progress: float, learning_rate: float) -> None:
        self.progress.fill_(progress)
        self.lr.fill_(learning_rate)

    def __call__(self, batch: Batch) -> Terms:
        terms, step = self.update_model(batch)
        return terms | self.update_adversaries(step)

    def rehearse(self, batch: Batch) -> None:
        self.network(batch, self.progress)

    def update_model(self, batch: Batch) -> tuple[Terms, Step]:
        terms, step = self.run_model(batch, self.progress)
        for optimiser in self.model_optimisers:
            optimiser.zero_grad()
        self.scaler.scale(total(terms)).backward()
        if self.config.clip:
            for optimiser in self.model_optimisers:
                self.scaler.unscale_(optimiser)
            nn.utils.clip_grad_value_(self.parameters, self.config.clip)
        for optimiser in self.model_optimisers:
            self.scaler.step(optimiser)
        self.scaler.update()
        return {name: value.detach() for name, value in terms.items()}, step

    def update_adversaries(self, step: Step) -> Terms:
        logged: Terms = {}
        self.train_adversaries(True)
        for adversary, optimiser in zip(self.run_adversaries, self.rival_optimisers, strict=True):
            terms = adversary(step)
            optimiser.zero_grad()
            total(terms).backward()
            optimiser.step()
            add_terms(logged, {name: value.detach() for name, value in terms.items()})
        self.train_adversaries(False)
        return logged

    def state(self) -> Tensors:
        scaler = {name: torch.tensor(value) for name, value in self.scaler.state_dict().items()}
        return super().state() | checkpoint.prefixed("scaler/", scaler)

    def restore(self, tensors: Tensors) -> None:
        super().restore(tensors)
        if scaler := checkpoint.below("scaler/", tensors):
            self.scaler.load_state_dict({name: value.item() for name, value in scaler.items()})

    @contextmanager
    def undone(self) -> Iterator[None]:
        scaler = self.scaler.state_dict()
        try:
            with super().undone():
                yield
        finally:
            self.scaler.load_state_dict(scaler)

    def recover(self) -> None:
        """A scaler notes how far each optimiser has got, in itself and on the optimiser."""
        state, self.scaler = (
            self.scaler.state_dict(),
            torch.amp.GradScaler(self.device.type, enabled=self.scaler.is_enabled()),
        )
        self.scaler.load_state_dict(state)
        for optimiser, note in product(self.model_optimisers, ("grad_scale", "found_inf")):
            vars(optimiser).pop(note, None)
        self.train_adversaries(False)

    def finish(self, steps: int) -> None:
        data = self.plan.data

        @torch.no_grad()
        def encode(most: int = FINISHING_IMAGES, split: str = "train") -> Posterior:
            chunks = data.chunks(data.pick(split, min(most, 2**27 // self.plan.spec.values)))
            parts = [self.network.backbone.encode(x[:, None].to(self.device)) for x in chunks]
            return Posterior(torch.cat([each.mean for each in parts]), torch.cat([each.logvar for each in parts]))

        for guide in self.network.guides:
            guide.finish(encode, steps)
        if self.network.density is not None:
            with torch.no_grad():
                is_worth_it = steps >= FORMED or self.plan.config.parent or "density" in self.plan.origins
                most = self.plan.config.density if is_worth_it else 1
                self.network.density.fit(self.network.exported(encode(DENSITY_IMAGES)).mean, most)
        dials = self.network.dials()
        if any(len(dial.slots) == 1 and dial.span is None for dial in dials):
            ends = encode(RANGE_IMAGES).mean.cpu().quantile(torch.tensor([RANGE_TAIL, 1 - RANGE_TAIL]), dim=0)
            dials = [with_span(dial, ends) for dial in dials]
        if any(dial.attribute and dial.classes for dial in dials) and len(
            rows := data.pick("validation", DENSITY_IMAGES)
        ):
            z = encode(DENSITY_IMAGES, "validation").mean.cpu()
            dials = [with_odds(dial, self.plan, rows[: len(z)], z) for dial in dials]
        self.finished_dials = dials

    def write(self, run: Run, position: Position, tensors: Tensors) -> None:
        plan, dials = self.plan, self.finished_dials or self.network.dials()
        header = Header(
            **{key: getattr(position, key) for key in Position.model_fields},
            kind="resume",
            config=plan.config,
            origins=plan.origins,
            data=plan.spec,
            preprocess=plan.data.preprocess,
            dials=tuple(dials),
            names=slot_names(dials, plan.config.latent_dim),
            classes=plan.data.classes_in("train"),
            fingerprint=self.fingerprint,
            checked=plan.data.checked,
        )
        plug_ins = not all(type(part).__module__.startswith(BUILT_IN) for part in self.network.parts)
        checkpoint.write(run.checkpoint, for_sharing(header, plug_ins), self.network.state_dict())
        # Last, so that a run is never marked finished ahead of its checkpoint.
        checkpoint.write(run.resume, header, tensors)

    def read(self, run: Run) -> tuple[Position, Tensors] | None:
        return (read_header(run.resume), load_file(run.resume)) if run.resume.is_file() else None


def with_span(dial: Dial, ends: Tensor) -> Dial:
    """A slot whose guide knows no range gets its `ends`, [2, D], in training, and at least its own two levels."""
    if dial.span or len(dial.slots) > 1:
        return dial
    low, high = ends[:, dial.slots[0]].tolist()
    return dial.model_copy(update={"span": (min(low, dial.off), max(high, dial.on))})


def with_odds(dial: Dial, plan: Plan, rows: np.ndarray, z: Tensor) -> Dial:
    """From validation examples and their latents."""
    attribute = next((each for each in plan.spec.attributes if dial.attribute and each.name == dial.name), None)
    if attribute is None or not dial.classes or (labels := plan.data.labels(attribute)) is None:
        return dial
    return calibrated(dial, attribute, z[:, dial.slots], torch.from_numpy(labels[rows]))


def total(terms: Terms) -> Tensor:
    return torch.stack(list(terms.values())).sum()
