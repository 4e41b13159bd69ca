"""Objectives: each regularises the posterior."""
