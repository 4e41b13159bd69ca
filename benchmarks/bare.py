"""The default networks' maths with no engine round it, to measure what the engine costs."""

from collections.abc import Callable

import torch
from torch import Tensor

from gvae_cli.core import Batch
from gvae_cli.model.guided_vae import GuidedVae


def bare_step(model: GuidedVae, images: Tensor) -> Callable[[], object]:
    """`images` are uint8, on the model's device. No seeding, schedule, sampler or logging."""
    optimiser = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    (guide,), device = model.guides, images.device
    progress = torch.ones((), device=device)

    def step() -> None:
        batch = guide.views(Batch(images[torch.randint(len(images), (128,), device=device), None] / 255))
        encoded, _ = model.steps(batch, progress)
        loss = model.backbone.losses(encoded)["reconstruction"]
        loss = sum(guide.losses(encoded).values(), loss + encoded.kl())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    return step
