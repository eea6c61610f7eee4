"""The environment that makes each GPU runtime load the recorder when it starts. A module for each vendor."""

from collections.abc import Mapping
from pathlib import Path

from overlaptrace.errors import LaunchError
from overlaptrace.record.gpus import cuda, hip, level_zero, opencl

MODES = ("on", "off", "unused")


def variables(base: Mapping[str, str], library: Path) -> dict[str, str]:
    """`library` is the recorder, by a path with no colon. A variable that another tool has set is kept."""
    mode = base.get("OVERLAPTRACE_GPU") or "on"
    if mode not in MODES:
        raise LaunchError(f"OVERLAPTRACE_GPU is {mode!r}; set it to one of {', '.join(MODES)}")
    values = {"NVTX_INJECTION64_PATH": base.get("NVTX_INJECTION64_PATH") or str(library)}
    if "OVERLAPTRACE_GPU" in base:
        values["OVERLAPTRACE_GPU"] = base["OVERLAPTRACE_GPU"]
    for vendor in (cuda, hip, level_zero, opencl) if mode == "on" else ():
        values |= vendor.variables(base, library)
    return values
