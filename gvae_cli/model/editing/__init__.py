"""Turns a change of latents into a change of the image itself. `model/counterfactual.py` is the way in."""
