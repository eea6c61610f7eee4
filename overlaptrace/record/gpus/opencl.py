from collections.abc import Mapping
from pathlib import Path


def variables(base: Mapping[str, str], library: Path) -> dict[str, str]:
    return {}
