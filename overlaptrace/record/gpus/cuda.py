"""CUDA's driver loads an injection library, which then looks for CUPTI."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path


def variables(base: Mapping[str, str], library: Path) -> dict[str, str]:
    values = {"CUDA_INJECTION64_PATH": base.get("CUDA_INJECTION64_PATH") or str(library)}
    if "OVERLAPTRACE_CUPTI" in base:
        values["OVERLAPTRACE_CUPTI"] = base["OVERLAPTRACE_CUPTI"]
    wheels = (Path(entry, "nvidia", wheel, "lib") for entry in sys.path for wheel in ("cu13", "cuda_cupti"))
    if folders := [str(folder.absolute()) for folder in wheels if os.path.isdir(folder)]:
        values["OVERLAPTRACE_CUPTI_WHEELS"] = ":".join(folders)
    return values
