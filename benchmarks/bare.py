"""The default model's maths with no engine round it, to measure what the engine costs."""

from collections.abc import Callable

import torch
from torch import Tensor

from gvae_cli.core import Batch, Step
from gvae_cli.engine.model import Model


def bare_step(model: Model, images: Tensor) -> Callable[[], object]:
    """`images` are uint8, on the model's device. No seeding, schedule, sampler or logging."""
    optimiser = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    (guide,), device = model.guides, images.device

    def step() -> None:
        batch = guide.views(Batch(images[torch.randint(len(images), (128,), device=device), None] / 255))
        with torch.autocast(device.type, model.autocast, enabled=model.autocast is not None):
            posterior = model.backbone.encode(batch.x)
            encoded = Step(batch, posterior, posterior.sample())
            loss = model.backbone.losses(encoded)["reconstruction"]
        loss = sum(guide.losses(encoded).values(), loss + encoded.kl())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    return step
