"""Level Zero's loader, its driver and tracing layer, and Intel's PTI."""

import os
from collections.abc import Iterator

from overlaptrace.doctor.checks import Check, Status
from overlaptrace.doctor.gpu.child import ask
from overlaptrace.errors import OverlaptraceError
from overlaptrace.record.gpus.level_zero import pti_wheel
from overlaptrace.resources import recorder_library

_API_1_3 = 0x10003
_UNTIMED = "so Level Zero's calls will have no device times"
_INSTALL = "pip install --no-deps 'intel-pti>=1' intel-cmplr-lib-rt, or load oneAPI."


def _alias() -> str:
    try:
        return str(recorder_library().with_name("libxptifw_alias.so"))
    except OverlaptraceError:  # another check says so
        return os.devnull


def _pti(driver_version: int, timeout_seconds: float) -> Check:
    chosen = os.environ.get("OVERLAPTRACE_PTI")
    if chosen == "off":
        return Check("pti", Status.NOTE, f"OVERLAPTRACE_PTI is off, {_UNTIMED}", "Unset it to have them.")
    if driver_version < _API_1_3:
        return Check(
            "pti",
            Status.NOTE,
            f"it needs a newer driver, {_UNTIMED}",
            "Install one for Level Zero 1.3 or later.",
        )
    usual = [*map(str, filter(None, [pti_wheel()])), "libpti_view.so.1", "libpti_view.so.0", "libpti_view.so"]
    found = ask("level_zero", "PTI", "sycl-ls", timeout_seconds, _alias(), *([chosen] if chosen else usual))
    if isinstance(found, Check):
        remedy = "It may do the same to a traced job. Install another release, or set OVERLAPTRACE_PTI=off."
        return Check("pti", Status.PROBLEM, found.finding, remedy)
    if "pti" not in found and chosen:
        return Check(
            "pti", Status.NOTE, f"{chosen} cannot be loaded, {_UNTIMED}", "Correct OVERLAPTRACE_PTI."
        )
    if "pti" not in found:
        return Check("pti", Status.NOTE, f"not found, {_UNTIMED}", _INSTALL)
    if "error" not in found:
        return Check("pti", Status.NOTE, f"{found['pti']} is not a PTI of 0.13 to 1.x, {_UNTIMED}", _INSTALL)
    if found["error"] == "0":
        return Check("pti", Status.OK, found["pti"])
    if found.get("xpti") == "0":
        return Check("pti", Status.NOTE, f"{found['pti']} lacks libxptifw.so, {_UNTIMED}", _INSTALL)
    finding = f"{found['pti']} does not start (error {found['error']}), {_UNTIMED}"
    return Check(
        "pti", Status.NOTE, finding, "It may need a newer Level Zero loader. PTILOG_LEVEL=warn says more."
    )


def checks(timeout_seconds: float) -> Iterator[Check]:
    found = ask("level_zero", "Level Zero", "sycl-ls or xpu-smi", timeout_seconds)
    if isinstance(found, Check):
        yield found
    elif found.get("devices") == "0":
        remedy = "That is usual on a login node. Otherwise check sycl-ls, /dev/dri and ZE_AFFINITY_MASK."
        yield Check("gpu", Status.NOTE, "Level Zero's loader, but no usable device", remedy)
    elif "devices" in found:
        title = f"Level Zero, {found['devices']} device{'s' * (found['devices'] != '1')}"
        if found["tracer"] == "1":
            yield Check("gpu", Status.OK, title)
            yield _pti(int(found["version"]), timeout_seconds)
        else:
            finding = f"{title}, but no tracing layer, so their work will not be recorded"
            yield Check("gpu", Status.NOTE, finding, "Install libze_tracing_layer beside libze_loader.")
