"""OpenCL's loader puts each library of OPENCL_LAYERS in front of the drivers."""

from collections.abc import Mapping
from pathlib import Path

LAYER = "liboverlaptrace-opencl.so"


def variables(base: Mapping[str, str], library: Path) -> dict[str, str]:
    """The first lies next to the drivers, so the user's layers see no call of the recorder's."""
    others = [path for path in base.get("OPENCL_LAYERS", "").split(":") if path and Path(path).name != LAYER]
    return {"OPENCL_LAYERS": ":".join([str(library.with_name(LAYER)), *others])}
