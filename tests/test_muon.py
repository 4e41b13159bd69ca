import pytest
import torch

from gvae_cli.training.muon import orthogonalise


@pytest.mark.parametrize("rank", [1, 5, 32])
@pytest.mark.parametrize("shape", [(32, 32), (32, 400), (400, 32)])
def test_singular_values_go_to_about_one_and_the_shortcut_agrees(shape, rank):
    torch.manual_seed(0)
    matrix = torch.randn(shape[0], rank) @ torch.randn(rank, shape[1])
    matrix = matrix / matrix.norm()
    found = orthogonalise(matrix)
    assert torch.allclose(found.double(), orthogonalise(matrix.double()), atol=2e-3)
    values = torch.linalg.svdvals(found)[: min(rank, 16)]
    assert ((values > 0.65) & (values < 1.25)).all()
