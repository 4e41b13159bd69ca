"""Excitation and inhibition (Section 3.3 of the paper)."""

from gvae_plugins.guides.supervised.guide import Supervised

__all__ = ["Supervised"]
