"""The built-in guides and objectives."""
