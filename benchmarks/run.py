"""Prints gvae's speed as ratios to baselines, measured side by side. Run it with `make benchmark`."""

import argparse
import json
import platform
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from authors import authors_step
from bare import bare_step
from gvae_cli import api
from gvae_cli.api.request import request
from gvae_cli.config.plan import make_plan
from gvae_cli.data.config import DataConfig
from gvae_cli.data.load import load_data
from gvae_cli.evaluation.heldout import bound
from gvae_cli.model.devices import pick_device
from gvae_cli.training.loop import Trainer
from gvae_cli.training.parallel import World
from gvae_cli.training.vae_learner import VaeLearner
from inputs import write_photographs

GOAL = 110.0
PYTHAE_SETTINGS = [(2e-3, 128), (3e-3, 256), (5e-3, 512)]
Step = Callable[[], object]


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{name[1] if name else platform.processor()}, {torch.get_num_threads()} threads"


def trainer(device: torch.device, options: dict[str, Any], **arguments: Any) -> Trainer:
    return Trainer(
        make_plan(request({"data": "mnist"} | arguments, None, None, options, fresh=True)), World(device), VaeLearner
    )


def side_by_side(steps: dict[str, Step], device: torch.device, rounds: int) -> dict[str, float]:
    """The median seconds a call, taking turns so that a busy moment slows all alike."""
    calls, times = 50 if device.type == "cuda" else 1, {name: list[float]() for name in steps}
    for _ in range(5 + rounds):
        for name, step in steps.items():
            started = time.perf_counter()
            for _ in range(calls):
                step()
            if device.type == "cuda":
                torch.cuda.synchronize()
            times[name].append((time.perf_counter() - started) / calls)
    return {name: statistics.median(each[5:]) for name, each in times.items()}


def operations(step: Step) -> int:
    with FlopCounterMode(display=False) as counter:
        step()
    return counter.get_total_flops()


def same_network(images: torch.Tensor, device: torch.device, compiled: bool) -> None:
    ours, plain = trainer(device, {}, recipe="paper"), authors_step(images / 255, device)
    square = torch.randn(2048, 2048, device=device, dtype=ours.learner.network.autocast)
    steps: dict[str, Step] = {"plain loop": plain, "gvae": ours.take_step}
    if device.type == "cuda":
        steps |= {
            f"gvae, replay={how}": trainer(device, {"train.replay": how}, recipe="paper").take_step
            for how in ("off", "compile")[: 1 + compiled]
        }
    seconds = side_by_side(steps | {"product": lambda: square @ square}, device, 40)
    eager = trainer(device, {"train.replay": "off"}, recipe="paper").take_step
    peak = 2 * 2048**3 / seconds.pop("product")
    print(f"The authors' network, batch 128 (a 2048² product runs at {peak / 1e9:,.0f} GFLOP/s in {square.dtype})")
    for name, each in seconds.items():
        share = operations(plain if name == "plain loop" else eager) / each / peak
        print(f"  {name}: {128 / each:,.0f} images/s, {seconds['plain loop'] / each:.2f}x, {share:.0%} of that rate")


def overhead(images: torch.Tensor, device: torch.device) -> None:
    engine, parts = (trainer(device, {"train.replay": "off"}, preset="none") for _ in range(2))
    logged = lambda: torch.stack(list(engine.take_step().values()))  # noqa: E731
    seconds = side_by_side(
        {"engine": logged, "bare": bare_step(parts.learner.network, images.to(device))},
        device,
        200 if device.type == "cpu" else 20,
    )
    extra = seconds["engine"] / seconds["bare"] - 1
    print(f"The default networks: {128 / seconds['engine']:,.0f} images/s, {extra:+.1%} in time over a bare loop")


def photo_step(folder: Path, device: torch.device) -> None:
    write_photographs(folder, 1000)
    ours = trainer(device, {}, data=str(folder / "photos"), labels=str(folder / "labels.csv"), preset="photo")
    square = torch.randn(2048, 2048, device=device, dtype=ours.learner.network.autocast)
    seconds = side_by_side({"step": ours.take_step, "product": lambda: square @ square}, device, 60)
    share = operations(ours.take_step) / seconds["step"] / (2 * 2048**3 / seconds["product"])
    print(
        f"The photo step: {ours.config.batch_size / seconds['step']:,.0f} images/s, {share:.0%} of the product's rate"
    )


def seconds_to_goal(backbone: str, folder: Path, device: torch.device) -> float:
    """Of the shortest budget that reaches it, under the backbone's defaults."""
    data, steps = load_data(DataConfig(source="mnist")), 100
    while steps < 2000:
        trained = api.train(
            "mnist",
            backbone=backbone,
            guide="none",
            steps=steps,
            options={"data.validation_share": 0},
            device=str(device),
            out=folder / f"{backbone}-{steps}",
        ).trained
        if (reached := bound(trained, data, "test")["neg_elbo"]) <= GOAL:
            print(f"  gvae, {backbone}, {steps} steps: {trained.header.seconds:.2f} s (reached {reached:.1f})")
            return trained.header.seconds
        steps = round(1.05 * steps)  # About as fine as the epochs of pythae are.
    return np.inf


def time_to_goal(arrays: Path, pythae: str, device: torch.device) -> None:
    """Each side's training time alone, without start-up or evaluation."""
    print(f"Seconds of training to a test -ELBO of {GOAL:g}, with 10 latents and no guide")
    ours = {backbone: seconds_to_goal(backbone, arrays.parent, device) for backbone in ("conv-vae", "mlp-vae")}
    theirs = []
    for lr, batch_size in PYTHAE_SETTINGS:
        command = [pythae, Path(__file__).with_name("pythae_vae.py"), arrays, GOAL, lr, batch_size, device.type]
        result = json.loads(subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout)
        theirs.append(result["seconds"])
        print(
            f"  pythae, rate {lr:g}, batch {batch_size}: {result['seconds']:.1f} s (reached {result['neg_elbo']:.1f})"
        )
    for backbone, seconds in ours.items():
        print(f"  {backbone} is {min(theirs) / seconds:.1f}x as quick as pythae's best")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pythae", help="the Python of an environment that has pythae")
    parser.add_argument("--device", default="auto")
    parser.add_argument(
        "--compile", action="store_true", help="on CUDA, also time torch.compile, which is slow to start"
    )
    arguments = parser.parse_args()
    device = pick_device(arguments.device)
    print(f"{hardware(device)}, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        data = load_data(DataConfig(source="mnist"))
        train, test = (data.store.take(torch.from_numpy(data.splits[split])) for split in ("train", "test"))
        same_network(train, device, arguments.compile)
        overhead(train, device)
        if device.type == "cpu":
            photo_step(Path(folder), device)
        if arguments.pythae:
            np.savez(arrays := Path(folder, "mnist.npz"), train=train, test=test)
            time_to_goal(arrays, arguments.pythae, device)


if __name__ == "__main__":
    main()
