"""OpenCL's devices, and whether its loader takes the recorder's layer."""

from collections.abc import Iterator

from overlaptrace.doctor.checks import Check, Status
from overlaptrace.doctor.gpu.child import ask
from overlaptrace.record.gpus.opencl import LAYER
from overlaptrace.resources import recorder_library
from overlaptrace.units import counted


def answers(timeout_seconds: float) -> dict[str, str] | Check:
    """With a loader: the numbers of `devices` and of `cpus` among them, their `names`, and maybe `layer`."""
    return ask("opencl", "OpenCL", "clinfo", timeout_seconds, str(recorder_library().with_name(LAYER)))


def checks(timeout_seconds: float) -> Iterator[Check]:
    found = answers(timeout_seconds)
    if isinstance(found, Check):
        yield found
        return
    if "devices" not in found:
        return
    if not (devices := int(found["devices"])):
        # hwloc brings the loader to many hosts that have no use for it.
        yield Check(
            "opencl", Status.OK, "a loader, but no device; a driver needs a file in /etc/OpenCL/vendors"
        )
        return
    yield Check("gpu", Status.OK, f"OpenCL, {counted(devices, 'device')}: {found['names']}")
    if "layer" in found:
        yield Check("opencl", Status.OK, "the loader takes layers")
    else:
        finding = "the loader ignores OPENCL_LAYERS, so kernels and copies will not be recorded"
        remedy = "Put the libOpenCL.so.1 of ocl-icd 2.3 or later, or Khronos's, first on LD_LIBRARY_PATH."
        yield Check("opencl", Status.NOTE, finding, remedy)
