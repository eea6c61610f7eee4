"""Which MPI ran, and the settings that it offers."""

import re
from dataclasses import dataclass

from overlaptrace.mpi_settings import COPY, THREAD, Setting, settings_of
from overlaptrace.trace import Trace

# A pattern for the version text -> the name. The first match counts.
_NAMES = {
    "Open MPI": "Open MPI",
    "Intel": "Intel MPI",
    "(?i)Cray": "Cray MPICH",
    "MVAPICH": "MVAPICH",
    "MPICH": "MPICH",
}


@dataclass(frozen=True)
class Library:
    name: str
    version: str  # its own text
    has_progress_thread: bool  # in this run
    settings: tuple[Setting, ...]  # for this run's transport

    def _typed(self, purpose: str, *scopes: str | None) -> str:
        """As the user would type it; "" where this MPI has no such setting."""
        found = [own.variables for own in self.settings if own.purpose == purpose and own.scope in scopes]
        return " ".join(
            f"--mca {name.removeprefix('OMPI_MCA_')} {value}"
            if name.startswith("OMPI_MCA_")
            else f"{name}={value}"
            for name, value in (found[0] if found else {}).items()
        )

    @property
    def progress_thread(self) -> str:
        return self._typed(THREAD, None)

    @property
    def tcp_progress_thread(self) -> str:
        return self._typed(THREAD, "inter-node")

    @property
    def no_single_copy(self) -> str:
        return self._typed(COPY, "intra-node") * ("Intel" not in self.name)  # whose setting turns it on


def _is_on(trace: Trace, *names: str) -> bool:
    return any(
        trace.settings.get(name, "0").lower() not in ("", "0", "no", "off", "false", "disable")
        for name in names
    )


def library(trace: Trace) -> Library:
    text = next((version for version in trace.ranks["mpi"] if version), "")
    number = found[0] if (found := re.search(r"\d+(\.\d+)+", text)) else ""
    vendor = next((name for pattern, name in _NAMES.items() if re.search(pattern, text)), "")
    prefixes = {"Open MPI": (), "Intel MPI": ("I_MPI",)}.get(vendor, ("MPIR_CVAR", "MPICH", "MV2", "MVP"))
    return Library(
        f"{vendor} {number}" if vendor else text[:40],
        text,
        _is_on(trace, *(f"{prefix}_ASYNC_PROGRESS" for prefix in prefixes)),
        tuple(settings_of(text, trace.transport or ("ob1" if vendor == "Open MPI" else ""))),
    )
