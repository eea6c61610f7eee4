import pytest


def slow(*values, id=None):
    """A case that only `make test-slow` runs."""
    return pytest.param(*values, marks=pytest.mark.slow, id=id)
