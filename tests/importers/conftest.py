import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_traces():
    """Public traces that others recorded; docs/import.md names their sources."""
    if not (folder := os.environ.get("OVERLAPTRACE_TEST_TRACES")):
        pytest.skip("OVERLAPTRACE_TEST_TRACES names no folder of real traces")
    return Path(folder)
