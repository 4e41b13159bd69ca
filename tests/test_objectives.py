import math

import pytest
import torch

from gvae_cli.config.registry import find
from gvae_cli.core import Batch, DataSpec, Posterior, Step
from gvae_plugins.objectives.beta_tcvae import decompose_kl
from gvae_plugins.objectives.factor_vae import shuffle_each_latent

DATA = DataSpec(shape=(2,), size=10**6)


def objective(name, **settings):
    part = find("objective", name)
    return part(part.config_class(**settings), DATA, 2)


def step_of(mean, logvar, progress=1.0):
    posterior = Posterior(mean, torch.full_like(mean, logvar))
    return Step(Batch(torch.zeros(len(mean), 1, 2)), posterior, posterior.sample(), torch.tensor(progress))


def correlated(count, rho):
    """A step whose latents are standard normal with correlation `rho`; their total correlation is −½ log(1 − ρ²)."""
    covariance = torch.tensor([[0.85, rho], [rho, 0.85]])
    return step_of(torch.randn(count, 2) @ torch.linalg.cholesky(covariance).T, math.log(0.15))


@pytest.mark.parametrize("rho", [0.0, 0.5, 0.8])
def test_the_batch_estimate_of_total_correlation(rho):
    torch.manual_seed(0)
    step = correlated(2000, rho)
    information, total_correlation, marginal = decompose_kl(step.z, step.posterior, DATA.size)
    assert total_correlation.item() == pytest.approx(-math.log(1 - rho**2) / 2, abs=0.04)
    assert marginal.item() == pytest.approx(0, abs=0.02)
    assert (information + total_correlation + marginal).item() == pytest.approx(step.kl().item(), abs=0.08)


def test_total_correlation_is_not_negative_in_a_small_batch_of_many_latents():
    """The latents are independent, so the truth is 0, and it lies between the two estimates."""
    torch.manual_seed(0)
    step = step_of(math.sqrt(0.75) * torch.randn(128, 10), math.log(0.25))
    weighted, stratified = (objective("beta-tcvae", beta=1, stratified=each).losses(step) for each in (False, True))
    assert stratified["total_correlation"] < 0 < weighted["total_correlation"]
    assert sum(weighted.values()).item() == pytest.approx(sum(stratified.values()).item())


def test_the_discriminators_estimate_of_total_correlation():
    torch.manual_seed(0)
    factor = objective("factor-vae", gamma=1, hidden=32, depth=2, lr=3e-3)
    optimiser = factor.discriminator.optimiser(factor.parameters())
    for _ in range(400):
        optimiser.zero_grad()
        factor.discriminator(correlated(512, 0.8))["discriminator"].backward()
        optimiser.step()
    assert factor.losses(correlated(5000, 0.8))["total_correlation"].item() == pytest.approx(0.511, abs=0.12)


def test_shuffling_keeps_each_marginal():
    z = torch.arange(40.0).view(20, 2)
    assert torch.equal(shuffle_each_latent(z).sort(0).values, z)


def test_simple_objectives():
    step = step_of(torch.tensor([[2.0, 0.0]]), 0.0, progress=0.25)
    assert objective("beta-vae", beta=4).losses(step) == {"kl": 8}
    assert objective("capacity", gamma=10, capacity=6, ramp=0.5).losses(step) == {"capacity": 10}
    assert objective("ae").losses(step) == {}
    assert torch.equal(objective("ae").draw(step.posterior), step.posterior.mean)


def test_joint_vae_holds_each_kind_of_latent_at_its_own_capacity():
    part = find("objective", "joint-vae")
    joint = part(part.config_class(categories=3, gamma=10, capacity=5, ramp=1), DATA, 4)
    step = step_of(torch.tensor([[2.0, 0.0, 30.0, 0.0]]), 0.0, progress=0.1)
    assert joint.kl(step).item() == pytest.approx(2 + math.log(3))
    assert {name: term.item() for name, term in joint.losses(step).items()} == pytest.approx(
        {"idle_variance": 9, "capacity": 15, "category_capacity": 10 * (math.log(3) - 0.5)}
    )
    assert joint.losses(step_of(step.posterior.mean, 0.0))["category_capacity"].item() == pytest.approx(0, abs=1e-5)
    assert joint.eval().draw(step.posterior)[0, 1:].tolist() == pytest.approx([0, 1, 0])
    assert joint.decodable(torch.tensor([[0.7, -1.0, -1.0, 1.0]]))[0].tolist() == pytest.approx([0.7, 0, 0, 1])
