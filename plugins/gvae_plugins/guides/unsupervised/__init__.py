"""Deformable PCA (Section 3.2 of the paper), and our additions to it."""

from gvae_plugins.guides.unsupervised.guide import DeformablePca

__all__ = ["DeformablePca"]
