"""What a kernel is for, by its name: for recorded and imported traces alike."""

import re

# ROCm's runtime does some copies and fills with kernels of its own.
_RUNTIME_KERNEL = re.compile(r"__amd_rocclr_(copy|fill)")


def work_kind(name: str) -> str:
    """The kind of Trace.device_work that a kernel of this name is."""
    found = _RUNTIME_KERNEL.match(name)
    return {"copy": "copy", "fill": "memset"}[found[1]] if found else "kernel"


def is_communication(name: str) -> bool:
    return bool(re.search(r"(?i)[nr]ccl", name))
