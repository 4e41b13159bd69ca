"""Guides: each claims named latents and gives loss terms on them."""
