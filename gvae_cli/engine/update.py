"""One optimisation step: the model first, then each adversary."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from gvae_cli.core import Batch, Step, Terms, add_terms
from gvae_cli.engine.config import TrainConfig
from gvae_cli.engine.devices import pick_precision
from gvae_cli.engine.model import Model
from gvae_cli.engine.muon import Muon, hidden_matrices
from gvae_cli.engine.parallel import World


def rate(config: TrainConfig, progress: float) -> float:
    """The learning rate once `progress` of the budget is spent: a rise, a plateau and a fall."""
    rising = progress / config.warmup if config.warmup else 1
    falling = (1 - progress) / config.cooldown if config.cooldown else 1
    return config.lr * max(0, min(rising, 1, falling))


class Updater:
    """Owns the optimisers. Nothing in a step reads a value back from the device."""

    def __init__(self, model: Model, world: World) -> None:
        device = world.device
        self.model, self.config = model, model.config.train
        model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        model.autocast = pick_precision(self.config.precision, device)
        self.scaler = torch.amp.GradScaler(device.type, enabled=model.autocast == torch.float16)
        self.progress = torch.zeros((), device=device)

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
        self.optimisers: list[torch.optim.Optimizer] = [adam]
        if matrices:
            self.optimisers.append(Muon(matrices, self.lr, self.config.weight_decay, model.autocast or torch.float32))
        self.rival_optimisers = [
            each.optimiser(own, **options) for each, own in zip(self.adversaries, self.rivals, strict=True)
        ]

    def train_adversaries(self, on: bool) -> None:
        for own in self.rivals:
            for parameter in own:
                parameter.requires_grad_(on)

    def advance(self, progress: float) -> None:
        self.progress.fill_(progress)
        self.lr.fill_(rate(self.config, progress))

    def __call__(self, batch: Batch) -> Terms:
        terms, step = self.update_model(batch)
        return terms | self.update_adversaries(step)

    def update_model(self, batch: Batch) -> tuple[Terms, Step]:
        terms, step = self.run_model(batch, self.progress)
        for optimiser in self.optimisers:
            optimiser.zero_grad()
        self.scaler.scale(total(terms)).backward()
        if self.config.clip:
            for optimiser in self.optimisers:
                self.scaler.unscale_(optimiser)
            nn.utils.clip_grad_value_(self.parameters, self.config.clip)
        for optimiser in self.optimisers:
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

    def state(self) -> dict[str, Tensor]:
        """The model and the optimisers as flat tensors."""
        tensors = {f"model/{name}": value for name, value in self.model.state_dict().items()}
        for number, optimiser in enumerate([*self.optimisers, *self.rival_optimisers]):
            for index, entries in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser/{number}/{index}/{key}": value for key, value in entries.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.model.load_state_dict(below("model/", tensors))
        for number, optimiser in enumerate([*self.optimisers, *self.rival_optimisers]):
            parameters = [p for group in optimiser.param_groups for p in group["params"]]
            for name, value in below(f"optimiser/{number}/", tensors).items():
                index, key = name.split("/")
                parameter = parameters[int(index)]
                # A fused optimiser walks raw memory, so its state must be laid out as the parameter is.
                like = value.dim() > 0 and value.shape == parameter.shape
                placed = torch.empty_like(parameter).copy_(value) if like else value.to(parameter.device, copy=True)
                optimiser.state[parameter][key] = placed


def total(terms: Terms) -> Tensor:
    return torch.stack(list(terms.values())).sum()


def below(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
