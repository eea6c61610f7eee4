"""A module for each vendor. Its `open_gpu` gives one of the host's devices, or raises Unavailable."""
