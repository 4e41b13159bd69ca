"""The page behind `gvae explore`, and its server."""
