"""Data sets, decoding, caching and batching."""
