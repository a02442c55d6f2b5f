"""Torch networks: finding, loading, tapping and running them."""
