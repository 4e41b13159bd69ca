"""Finds the parts, and settles every setting of a run."""
