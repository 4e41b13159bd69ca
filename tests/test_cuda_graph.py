"""What can be checked on a CPU of whether a step can be replayed on a GPU."""

import itertools
from functools import partial
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import pytest
import torch

from gvae_cli.training import muon, vae_learner
from gvae_cli.training.cuda_graph import GraphedStep, Trace, obstacle
from gvae_plugins.objectives.vae import Vae
from helpers import trainer_for

CALLS = itertools.count()
CASES = [
    ("conv-vae", ["unsupervised", "supervised"], "vae"),
    ("conv-vae", "none", "capacity"),
    ("conv-vae", "supervised", "joint-vae"),
    ("mlp-vae", "supervised", "beta-tcvae"),
    ("ali-vae", "supervised", "factor-vae"),
    ("neural-statistician", "supervised", "vae"),
]


def traced_obstacle(trainer):
    traces = [Trace() for _ in range(3)]
    for step, trace in enumerate(traces):
        trainer.learner.advance(step / 4, 1e-3 * step)
        fetched = trainer.feed(step)
        with trace:
            trainer.update(*fetched)
    return obstacle(*traces[1:])


@pytest.mark.parametrize(("backbone", "guide", "objective"), CASES)
def test_a_step_is_the_same_every_time_and_reads_nothing_back(each_kind, backbone, guide, objective):
    trainer = trainer_for(each_kind, guide, {}, backbone=backbone, objective=objective, batch_size=8)
    assert traced_obstacle(trainer) is None


@pytest.mark.parametrize(("backbone", "guide", "objective"), CASES)
def test_the_model_compiles_as_one_graph(blocks, backbone, guide, objective):
    torch.compiler.reset()
    trainer = trainer_for(blocks, guide, {}, backbone=backbone, objective=objective, batch_size=8)
    batch, results = trainer.batches.training(*trainer.feed(0)), []
    for model in (trainer.learner.network, torch.compile(trainer.learner.network, fullgraph=True, backend="eager")):
        torch.manual_seed(0)
        results.append(model(batch, trainer.learner.progress)[0]["reconstruction"].item())
    assert results[0] == pytest.approx(results[1], rel=1e-3)


@pytest.mark.parametrize(("weight", "reason"), [(lambda kl: kl.item(), "host"), (lambda _: next(CALLS), "differs")])
def test_a_part_that_cannot_be_replayed_is_found_out(blocks, monkeypatch, weight, reason):
    monkeypatch.setattr(Vae, "losses", lambda self, step: {"kl": step.kl() * weight(step.kl())})
    assert reason in traced_obstacle(trainer_for(blocks, "none", {}, batch_size=8))


def test_a_processor_without_bf16_trains_in_float32(blocks, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert trainer_for(blocks, "none", {}).learner.network.autocast is None


@pytest.fixture
def twins(blocks, monkeypatch, caplog):
    """Call it to train eagerly and through `GraphedStep`, with no streams. It gives that, if the two end alike."""
    for name in ("Stream", "stream", "current_stream", "synchronize"):
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    caplog.set_level("INFO", "gvae_cli")

    def run():
        eager, graphed = (trainer_for(blocks, "unsupervised,supervised", {}, steps=1000) for _ in range(2))
        graphed.update = GraphedStep(graphed.update, graphed.learner)
        for trainer in (eager, graphed):
            for _ in range(5):
                trainer.take_step()
        torch.testing.assert_close(graphed.learner.state(), eager.learner.state(), rtol=0, atol=0)
        return graphed.update

    return run


@pytest.mark.parametrize("fault", [None, "old batch", "old learning rate", "other draws", "NaN", "no room"])
def test_a_replay_is_checked_and_the_run_goes_on_as_an_eager_one(twins, monkeypatch, said, fault):
    """The stand-in for a graph calls the step, or a faulty version of it."""

    def capture(self):
        lr = self.learner.lr
        old_inputs, old_lr = [each.clone() for each in self.inputs], lr.clone()

        def replay():
            now = lr.clone()
            lr.copy_(old_lr if fault == "old learning rate" else now)
            torch.rand(int(fault == "other draws"))
            self.terms = self.step(*old_inputs if fault == "old batch" else self.inputs)
            lr.copy_(now)
            if fault == "NaN":
                self.learner.parameters[0].data.fill_(torch.nan)
            if fault == "no room":
                raise torch.OutOfMemoryError

        self.graph = SimpleNamespace(replay=replay)

    monkeypatch.setattr(GraphedStep, "capture", capture)
    assert (twins().graph is None) == ("runs eagerly" in said()) == bool(fault)


def test_under_float16_the_run_goes_on_after_a_try_that_fails_halfway(twins, monkeypatch, said):
    def capture(self):
        def replay():
            with patch.object(muon, "orthogonalise", side_effect=torch.OutOfMemoryError):
                self.step(*self.inputs)

        self.graph = SimpleNamespace(replay=replay)

    monkeypatch.setattr(vae_learner, "pick_precision", lambda *_: torch.float16)
    monkeypatch.setattr(torch.amp, "GradScaler", partial(torch.amp.GradScaler, init_scale=2.0))
    monkeypatch.setattr(GraphedStep, "capture", capture)
    assert twins().graph is None and "no room" in said()


def test_a_failed_capture_gives_the_generator_a_state_that_is_not_capturing(twins, monkeypatch, said):
    for name in ("CUDAGraph", "default_generators", "current_device"):
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    monkeypatch.setattr(torch.cuda, "graph", MagicMock(side_effect=RuntimeError("not permitted\nAdvice")))
    assert twins().graph is None and said().endswith("as a CUDA graph: not permitted.")
    generator = torch.cuda.default_generators[0]
    generator.graphsafe_set_state.assert_called_once_with(generator.clone_state.return_value)


@pytest.mark.parametrize(("latent_dim", "contrasted"), [(10, False), (32, True)])
def test_contrast_starts_with_many_latents_and_can_be_replayed(blocks, latent_dim, contrasted):
    options = {"guide.unsupervised": {"deform": "rotation", "contrast": 1, "alignment": 0}}
    trainer = trainer_for(blocks, "unsupervised", options, latent_dim=latent_dim, batch_size=8)
    assert ("contrast" in trainer.take_step()) == contrasted
    assert traced_obstacle(trainer) is None
