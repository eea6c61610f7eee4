"""Which MPI ran, and the settings that it offers."""

import re
from dataclasses import dataclass

from overlaptrace.trace import Trace

_UCX_WITHOUT_SINGLE_COPY = "UCX_TLS=^cma,xpmem,knem"
_MPICH_WITHOUT_SINGLE_COPY = "MPIR_CVAR_CH4_CMA_ENABLE=0 MPIR_CVAR_CH4_XPMEM_ENABLE=0"


@dataclass(frozen=True)
class Library:
    name: str
    has_progress_thread: bool = False  # in this run
    # As the user would type them; "" where this MPI has no such setting.
    progress_thread: str = ""
    tcp_progress_thread: str = ""
    no_single_copy: str = ""


def _is_on(trace: Trace, *names: str) -> bool:
    return any(
        trace.settings.get(name, "0").lower() not in ("", "0", "no", "off", "false", "disable")
        for name in names
    )


def _open_mpi(trace: Trace, number: str) -> Library:
    name = f"Open MPI {number}"
    if trace.transport == "ucx":
        return Library(name, no_single_copy=_UCX_WITHOUT_SINGLE_COPY)
    if trace.transport not in ("", "ob1"):
        return Library(name)
    older = number[:2] in ("3.", "4.")
    return Library(
        name,
        tcp_progress_thread="--mca btl_tcp_progress_thread 1",
        no_single_copy="--mca btl_vader_single_copy_mechanism none"
        if older
        else "--mca smsc ^cma,xpmem,knem",
    )


def _mvapich(text: str, threaded: bool) -> Library:
    number = found[1] if (found := re.search(r"MVAPICH2?\D*(\d+(\.\d+)+)", text)) else ""
    settings = {
        "2": ("MV2_ASYNC_PROGRESS=1 MV2_ENABLE_AFFINITY=0", "MV2_SMP_USE_CMA=0"),
        "3": ("MPIR_CVAR_ASYNC_PROGRESS=1", "MVP_SMP_USE_CMA=0"),
    }
    thread, no_single_copy = settings.get(number[:1], ("MVP_ASYNC_PROGRESS=1", _MPICH_WITHOUT_SINGLE_COPY))
    return Library(f"MVAPICH {number}", threaded, thread, "", no_single_copy)


def library(trace: Trace) -> Library:
    text = next((version for version in trace.ranks["mpi"] if version), "")
    number = found[0] if (found := re.search(r"\d+(\.\d+)+", text)) else ""
    if "Open MPI" in text:
        return _open_mpi(trace, number)
    if "Intel" in text:
        return Library(f"Intel MPI {number}", _is_on(trace, "I_MPI_ASYNC_PROGRESS"), "I_MPI_ASYNC_PROGRESS=1")
    threaded = _is_on(trace, *(f"{prefix}_ASYNC_PROGRESS" for prefix in ("MPIR_CVAR", "MPICH", "MV2", "MVP")))
    if "CRAY" in text.upper():
        return Library(
            f"Cray MPICH {number}", threaded, "MPICH_ASYNC_PROGRESS=1", "", "MPICH_SMP_SINGLE_COPY_MODE=NONE"
        )
    if "MVAPICH" in text:
        return _mvapich(text, threaded)
    if "MPICH" in text:
        has_cma = tuple(map(int, (number or "0").split(".")[:2])) >= (4, 3)
        # A build for UCX alone has no shared memory of its own.
        no_single_copy = (
            _UCX_WITHOUT_SINGLE_COPY if trace.transport == "ch4:ucx" else _MPICH_WITHOUT_SINGLE_COPY * has_cma
        )
        return Library(f"MPICH {number}", threaded, "MPIR_CVAR_ASYNC_PROGRESS=1", "", no_single_copy)
    return Library(text[:40], threaded)
