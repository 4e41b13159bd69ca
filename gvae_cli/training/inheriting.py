"""Starts a network from another's weights, even if its dials, and so the order of its latents, have changed."""

import torch
from torch import Tensor

from gvae_cli.config.parts import parts_in
from gvae_cli.core import UserError
from gvae_cli.core.film import Film
from gvae_cli.model.guided_vae import GuidedVae
from gvae_cli.storage.header import slot_names


def latent_sources(network: GuidedVae, parent: GuidedVae) -> Tensor:
    """[D]: the parent's latent that each goes on from, or −1. Named ones go by name, and the others in order."""
    names, old = (slot_names(each.dials(), each.config.latent_dim) for each in (network, parent))
    unnamed = (slot for slot, name in enumerate(old) if not name)
    return torch.tensor([next(unnamed, -1) if not name else old.index(name) if name in old else -1 for name in names])


def rearranged(old: Tensor, fresh: Tensor, growth: list[int], sources: Tensor, old_size: int) -> Tensor:
    """Each axis has `growth` entries a latent, in blocks. A new latent has fresh outputs, and no effect."""
    for axis, blocks in enumerate(growth):
        if blocks and old.shape[axis] != blocks * old_size:  # Latents are mixed with something else.
            return fresh
        if blocks:
            kept = (sources >= 0).repeat(blocks).view(-1, *(1,) * (old.dim() - axis - 1))
            old = old.index_select(axis, (old_size * torch.arange(blocks)[:, None] + sources.clamp(min=0)).flatten())
            old = old.where(kept, fresh if axis == 0 and fresh.shape == old.shape else 0)
    return old


def backbone_weights(network: GuidedVae, parent: GuidedVae, sources: Tensor) -> dict[str, Tensor]:
    """Which axes of a backbone count latents is found by building it again with one more."""
    settings, size, old_size = network.config.plain(), len(sources), parent.config.latent_dim
    part, old, weights = parts_in(settings)[0], parent.backbone.state_dict(), network.backbone.state_dict()
    with torch.random.fork_rng([]):
        wider = part.cls(part.config(settings), network.data, size + 1).state_dict()
    same = sources.tolist() == list(range(old_size))
    for name, larger in wider.items():
        growth = [more - own for more, own in zip(larger.shape, weights[name].shape, strict=True)]
        before = [own + each * (old_size - size) for own, each in zip(weights[name].shape, growth, strict=True)]
        if name not in old or list(old[name].shape) != before:
            raise UserError(
                "--from keeps the model's network, but these settings describe another. Leave out the backbone's."
            )
        weights[name] = old[name] if same else rearranged(old[name], weights[name], growth, sources, old_size)
    films = {name: each for name, each in parent.backbone.named_modules() if isinstance(each, Film)}
    for name, film in network.backbone.named_modules():
        if isinstance(film, Film) and name in films:
            rows = torch.zeros(old_size + 1, film.modulation.shape[1])  # The last is for −1.
            rows[films[name].slots] = films[name].modulation
            weights[f"{name}.modulation"] = rows[sources[film.slots]]
    return weights


@torch.no_grad()
def inherit(network: GuidedVae, parent: GuidedVae) -> None:
    """Both are on the CPU. Other parts keep what they trained only if the latents stay as they were."""
    sources, old = latent_sources(network, parent), parent.state_dict()
    network.backbone.load_state_dict(backbone_weights(network, parent, sources))
    if sources.tolist() == list(range(parent.config.latent_dim)):
        for name, own in network.named_parameters():
            if own.requires_grad and name in old and old[name].shape == own.shape:
                own.copy_(old[name])
