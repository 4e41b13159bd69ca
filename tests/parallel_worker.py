"""What each process does in test_parallel.py."""

import sys

import torch

from gvae_cli.training.parallel import join_world
from helpers import trainer_for


def first_gradients(world):
    """Of a model with no noise and no batch norm, whose gradient depends on the batch alone."""
    options = {"train.precision": "fp32", "guide.supervised.inhibition": "none"}
    trainer = trainer_for(sys.argv[1], "supervised", options, world, objective="ae", batch_size=16)
    trainer.take_step()
    return torch.cat([parameter.grad.flatten() for parameter in trainer.learner.parameters])


with join_world("cpu") as world:
    guides = ["unsupervised", "supervised"]
    trainer = trainer_for(sys.argv[1], guides, {}, world, backbone="ali-vae", objective="factor-vae", batch_size=8)
    for _ in range(4):
        trainer.take_step()
    torch.save(dict(trainer.learner.network.named_parameters()), f"replica{world.rank}.pt")
    together = first_gradients(world)
    if world.writes:
        torch.save((together, first_gradients(None)), "gradients.pt")
