"""Composes a model from its parts, and uses a trained one."""
