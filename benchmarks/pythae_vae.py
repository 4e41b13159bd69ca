"""Baseline (b), run in pythae's own environment: seconds of training until the test −ELBO reaches a goal.

Arguments: an .npz with `train` and `test`, the goal, the learning rate, the batch size and the device.
"""

import json
import logging
import sys
import tempfile
import time

import numpy as np
import torch
from pythae.data.datasets import BaseDataset
from pythae.models import VAE, VAEConfig
from pythae.trainers import BaseTrainer, BaseTrainerConfig

MOST_EPOCHS = 30


@torch.no_grad()
def neg_elbo(model: VAE, test: torch.Tensor) -> float:
    return float(model.eval()({"data": test}).loss)


def main(arrays: str, goal: str, lr: str, batch_size: str, device: str) -> None:
    logging.disable(logging.INFO)
    torch.manual_seed(0)
    train, test = (torch.from_numpy(np.load(arrays)[split]) / 255 for split in ("train", "test"))
    model = VAE(VAEConfig(input_dim=(1, 28, 28), latent_dim=10, reconstruction_loss="bce"))
    with tempfile.TemporaryDirectory() as folder:
        config = BaseTrainerConfig(
            output_dir=folder,
            learning_rate=float(lr),
            per_device_train_batch_size=int(batch_size),
            optimizer_params={"fused": True},
            no_cuda=device == "cpu",
        )
        trainer = BaseTrainer(model, BaseDataset(train, torch.zeros(len(train))), training_config=config)
        trainer.prepare_training()
        trainer.callback_handler.callbacks = []
        seconds, reached = 0.0, []
        for epoch in range(1, MOST_EPOCHS + 1):
            started = time.perf_counter()
            trainer.train_step(epoch)
            seconds += time.perf_counter() - started
            reached.append(neg_elbo(trainer.model, test.to(trainer.device)))
            if reached[-1] <= float(goal):
                break
    print(json.dumps({"seconds": seconds, "neg_elbo": reached[-1], "epochs": len(reached)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
