"""Level Zero's loader opens its tracing layer only if told to. The recorder then looks for Intel's PTI."""

import glob
import sys
from collections.abc import Mapping
from pathlib import Path


def pti_wheel() -> Path | None:
    """pip puts it in PREFIX/lib, where the packages are in PREFIX/lib/pythonX.Y/site-packages."""
    prefixes = (Path(entry).parents[2] for entry in sys.path if Path(entry).match("lib*/python*/*-packages"))
    # Unlike Path.glob, this passes over a folder that cannot be read.
    found = (sorted(glob.glob(f"{glob.escape(str(prefix))}/lib/libpti_view.so.*")) for prefix in prefixes)
    return next((Path(path).absolute() for paths in found for path in paths), None)


def variables(base: Mapping[str, str], library: Path) -> dict[str, str]:
    values = {"ZE_ENABLE_TRACING_LAYER": base.get("ZE_ENABLE_TRACING_LAYER") or "1"}
    if "OVERLAPTRACE_PTI" in base:
        values["OVERLAPTRACE_PTI"] = base["OVERLAPTRACE_PTI"]
    if wheel := pti_wheel():
        values["OVERLAPTRACE_PTI_WHEEL"] = str(wheel)
    return values
