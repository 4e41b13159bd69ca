"""Guided-VAE: give a variational autoencoder named, working dials."""
