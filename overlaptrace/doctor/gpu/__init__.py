"""Which GPU runtimes this host has, and whether their work can be recorded. A module for each vendor."""

from collections.abc import Iterator

from overlaptrace.doctor.checks import Check, Status
from overlaptrace.doctor.gpu import cuda, hip, level_zero, opencl


def checks(timeout_seconds: float) -> Iterator[Check]:
    found = [check for vendor in (cuda, hip, level_zero, opencl) for check in vendor.checks(timeout_seconds)]
    yield from found or [Check("gpu", Status.OK, "no CUDA, HIP, Level Zero or OpenCL on this host")]
