import shutil
from pathlib import Path

import pytest

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.fixture
def copy(tmp_path):
    """A copy of the committed trace, to read or to spoil."""
    return Path(shutil.copytree(FORMAT_1, tmp_path / "trace"))
