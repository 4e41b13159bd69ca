"""Baseline (a): the authors' MNIST network and update order, in a plain float32 loop with a DataLoader."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset


class PlainGuidedVae(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            *(nn.Conv2d(1, 64, 6, 2), nn.Conv2d(64, 128, 5), nn.ReLU(), nn.Conv2d(128, 256, 5), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(4096, 20)),
        )
        self.decoder = nn.Sequential(
            *(nn.Linear(10, 4096), nn.ReLU(), nn.Unflatten(1, (256, 4, 4))),
            *(nn.ConvTranspose2d(256, 128, 5), nn.ReLU(), nn.ConvTranspose2d(128, 64, 5), nn.ReLU()),
            nn.ConvTranspose2d(64, 1, 6, 2),
        )
        self.basis, self.angle, self.zoom = nn.Linear(8, 784), nn.Linear(1, 1), nn.Linear(1, 1)

    def forward(self, x: Tensor) -> Tensor:
        mean, logvar = self.encoder(x).chunk(2, dim=1)
        z = mean + torch.randn_like(mean) * (logvar / 2).exp()
        bound = F.binary_cross_entropy_with_logits(self.decoder(z), x, reduction="sum")
        bound = bound + (mean.square() + logvar.exp() - logvar - 1).sum() / 2

        template = self.basis(z[:, 2:]).sigmoid().view_as(x)
        angle, zoom = self.angle(z[:, 1:2]), self.zoom(z[:, :1])
        zero = torch.zeros_like(angle)
        for entries in (
            [angle.cos(), -angle.sin(), zero, angle.sin(), angle.cos(), zero],
            [zoom, zero, zero, zero, zoom, zero],
        ):
            grid = F.affine_grid(torch.cat(entries, 1).view(-1, 2, 3), list(x.shape), align_corners=False)
            template = F.grid_sample(template, grid, align_corners=False)
        overlap = 2 * (self.basis.weight.T @ self.basis.weight).triu(1).abs().sum()
        return bound + 0.5 * F.binary_cross_entropy(template.clamp(0, 1), x, reduction="sum") + overlap


def authors_step(images: Tensor, device: torch.device) -> Callable[[], object]:
    model = PlainGuidedVae().to(device)
    optimiser = torch.optim.Adam(model.parameters(), 1e-4, weight_decay=1e-5)
    loader = DataLoader(TensorDataset(images), 128, shuffle=True, drop_last=True, pin_memory=device.type == "cuda")

    def forever() -> Iterator[Tensor]:
        while True:
            yield from (x for (x,) in loader)

    batches = forever()

    def step() -> float:
        loss = model(next(batches).to(device))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.item()

    return step
