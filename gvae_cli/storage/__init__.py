"""Checkpoints and run folders, and the migration of older ones."""
