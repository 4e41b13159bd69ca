"""Finds parts, composes a model from them, trains it and stores it."""
