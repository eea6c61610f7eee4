"""Is my MPI communication really hidden behind my compute?

This module is imported inside traced ranks, so it loads neither pandas nor plotly until asked.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from overlaptrace.errors import OverlaptraceError

if TYPE_CHECKING:
    from overlaptrace.read import load
    from overlaptrace.record.regions import region
    from overlaptrace.trace import Trace

__all__ = ["OverlaptraceError", "Trace", "load", "region"]

_HOMES = {
    "Trace": "overlaptrace.trace",
    "load": "overlaptrace.read",
    "region": "overlaptrace.record.regions",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'overlaptrace' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(_HOMES[name]), name)
    return value
