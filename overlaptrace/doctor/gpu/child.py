"""A broken driver can crash or hang whoever loads it, so each vendor's is asked in a process of its own.

That process runs VENDOR_child.py, which prints a line for each answer: `=`, a name, a space and the value.
"""

import re
import sys
from pathlib import Path

from overlaptrace.doctor.checks import Check, Status, attempt
from overlaptrace.units import counted


def ask(
    vendor: str, title: str, tool: str, timeout_seconds: float, *arguments: str
) -> dict[str, str] | Check:
    """The answers, or why there are none. `tool` is the vendor's own for checking its driver."""
    script = Path(__file__).with_name(f"{vendor}_child.py")
    outcome = attempt([sys.executable, "-I", script, *arguments], timeout_seconds)
    if outcome.code == 0:
        return dict(re.findall(r"^=(\w+) (.*)", outcome.output, re.MULTILINE))
    finding = f"loading {title} {'hung' if outcome.code is None else 'crashed'}"
    return Check("gpu", Status.NOTE, finding, f"Check the driver with {tool}. MPI tracing needs none.")


def device_check(runtime: str, devices: int, error: int, to_check: str) -> Check:
    if error:
        remedy = f"That is usual on a login node. Otherwise check {to_check}."
        return Check("gpu", Status.NOTE, f"{runtime}, but no usable device (error {error})", remedy)
    return Check("gpu", Status.OK, f"{runtime}, {counted(devices, 'device')}")
