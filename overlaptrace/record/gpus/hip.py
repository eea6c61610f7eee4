"""HIP aborts if ROCP_TOOL_LIBRARIES is set and its host has no rocprofiler-sdk, so that is left alone.

The recorder looks for the SDK in each rank, as HIP starts there: see interpose/gpu/hip/registration.h.
"""

from collections.abc import Mapping
from pathlib import Path


def variables(base: Mapping[str, str], library: Path) -> dict[str, str]:
    return {name: base[name] for name in ["OVERLAPTRACE_ROCPROFILER"] if name in base}
