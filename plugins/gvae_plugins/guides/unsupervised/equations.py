"""The terms of the paper's Eq. 3."""

from torch import Tensor

from gvae_cli.core import pose_matrix, warp


def deformed(template: Tensor, pose: dict[str, Tensor]) -> Tensor:
    """τ(z_def) ∘ template. Templates are [N, C, H, W]; poses are [N]."""
    return warp(template, pose_matrix(pose)) if pose else template


def deformable_pca_loss(x: Tensor, template: Tensor, pose: dict[str, Tensor]) -> Tensor:
    """The first term of Eq. 3, ‖x − τ(z_def) ∘ template‖²."""
    return (x - deformed(template, pose)).square().sum() / len(x)


def orthogonality_loss(basis: Tensor) -> Tensor:
    """The second term of Eq. 3, Σ_{k, j≠k} (b_kᵀ b_j)². The basis is [K, pixels]."""
    return 2 * (basis @ basis.T).triu(1).square().sum()


def unit_norm_loss(basis: Tensor) -> Tensor:
    """The optional term under Eq. 3, Σ_k (b_kᵀ b_k − 1)². The basis is [K, pixels]."""
    return (basis.square().sum(1) - 1).square().sum()
