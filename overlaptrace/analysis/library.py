"""Which MPI ran, and the settings that it offers."""

import re
from dataclasses import dataclass

from overlaptrace.trace import Trace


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


def library(trace: Trace) -> Library:
    text = next((version for version in trace.ranks["mpi"] if version), "")
    number = found[0] if (found := re.search(r"\d+(\.\d+)+", text)) else ""
    if "Open MPI" in text:
        older = number[:2] in ("3.", "4.")
        return Library(
            f"Open MPI {number}",
            tcp_progress_thread="--mca btl_tcp_progress_thread 1",
            no_single_copy="--mca btl_vader_single_copy_mechanism none" if older else "--mca smsc ^cma",
        )
    if "Intel" in text:
        return Library(f"Intel MPI {number}", _is_on(trace, "I_MPI_ASYNC_PROGRESS"), "I_MPI_ASYNC_PROGRESS=1")
    threaded = _is_on(trace, "MPIR_CVAR_ASYNC_PROGRESS", "MPICH_ASYNC_PROGRESS", "MV2_ASYNC_PROGRESS")
    if "CRAY" in text.upper():
        return Library(
            f"Cray MPICH {number}", threaded, "MPICH_ASYNC_PROGRESS=1", "", "MPICH_SMP_SINGLE_COPY_MODE=NONE"
        )
    if "MVAPICH" in text:
        return Library(f"MVAPICH {number}", threaded, "MPIR_CVAR_ASYNC_PROGRESS=1")
    if "MPICH" in text:
        has_cma = tuple(map(int, (number or "0").split(".")[:2])) >= (4, 3)
        return Library(
            f"MPICH {number}",
            threaded,
            "MPIR_CVAR_ASYNC_PROGRESS=1",
            "",
            "MPIR_CVAR_CH4_CMA_ENABLE=0" * has_cma,
        )
    return Library(text[:40], threaded)
