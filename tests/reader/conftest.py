import shutil
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def copy(request, tmp_path):
    """A copy of a committed trace, to read or to spoil."""
    return Path(shutil.copytree(FIXTURES / getattr(request, "param", "format-1"), tmp_path / "trace"))
