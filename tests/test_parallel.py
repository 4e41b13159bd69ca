"""Two gloo processes under torchrun, on loopback."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import torch
from safetensors.torch import load_file

from gvae_cli.storage.header import read_header
from helpers import free_port

WORKER = Path(__file__).with_name("parallel_worker.py")


def torchrun(*words):
    where = ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", *where, *map(str, words)]
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    return subprocess.Popen(command, env=os.environ | loopback, stdout=subprocess.PIPE, text=True)


def test_replicas_stay_equal_and_gradients_match_one_process(blocks):
    with torchrun(WORKER, blocks) as process:
        assert process.wait(200) == 0
    first, second = (torch.load(f"replica{rank}.pt") for rank in (0, 1))
    assert any("discriminator" in name for name in first)
    assert all(torch.equal(first[name], second[name]) for name in first)
    together, alone = torch.load("gradients.pt")
    assert alone.abs().max() > 0.01
    assert torch.allclose(together, alone, atol=1e-4, rtol=1e-3)


def test_a_killed_worker_leaves_a_run_that_resumes(blocks):
    train = [
        "-m",
        "gvae_cli",
        "train",
        "--data",
        blocks,
        "--guide",
        "supervised",
        "--steps",
        "60",
        "--batch-size",
        "8",
    ]
    train += [
        "--opt",
        "train.log_every=5",
        "--opt",
        "train.save_seconds=0",
        "--opt",
        "backbone.hidden=16",
        "--device",
        "cpu",
    ]
    metrics = Path("broken/metrics.jsonl")
    with torchrun(*train, "--out", "broken") as process:
        while process.poll() is None and not (metrics.exists() and metrics.read_text().count("\n") >= 2):
            time.sleep(0.01)
        workers = subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True, check=True).stdout.split()
        os.kill(int(workers[-1]), signal.SIGKILL)
        assert process.wait(100) != 0
    assert 0 < read_header(Path("broken/resume.safetensors")).step < 60

    for words in (["--out", "broken", "--resume"], ["--out", "whole"]):
        with torchrun(*train, *words) as process:
            assert process.communicate(timeout=200)[0].count("Next:") == 1
    resumed, whole = (load_file(f"{folder}/ckpt.safetensors") for folder in ("broken", "whole"))
    assert all(torch.equal(resumed[name], whole[name]) for name in whole)
