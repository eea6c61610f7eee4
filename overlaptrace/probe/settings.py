"""The settings that the user asks the probe to try, and those already in force."""

import re
from collections.abc import Collection, Mapping

from overlaptrace.errors import OverlaptraceError
from overlaptrace.mpi_settings import Setting, assignment, settings_of

_UNESCAPED_COMMA = re.compile(r"(?<!\\),")
_MPI_VARIABLE = re.compile(
    r"(MPIR_CVAR|MPICH|OMPI_MCA|PRTE_MCA|I_MPI|MV2|MVP|UCX|FI|PSM2|PSM3|MPI4PY)_\w+"
    r"|LD_PRELOAD|CUDA_VISIBLE_DEVICES"
)
_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASSW|COOKIE|precondition", re.IGNORECASE)


def known_for(mpi: str, scopes: Collection[str]) -> list[Setting]:
    if not (known := settings_of(mpi)):
        raise OverlaptraceError(f"no settings are known for {mpi}; name your own with --try NAME=VALUE")
    return [setting for setting in known if setting.scope in (None, *scopes)]


def parse_try(text: str) -> list[Setting]:
    """NAME=A,B gives one setting for each value. A comma inside a value is written with a backslash."""
    name, values = assignment(text)
    return [Setting({name: value.replace("\\,", ",")}) for value in _UNESCAPED_COMMA.split(values)]


def in_force(environment: Mapping[str, str]) -> dict[str, str]:
    """Only variables that steer MPI, since a probe's results are posted in bug reports."""
    return {
        name: value
        for name, value in sorted(environment.items())
        if _MPI_VARIABLE.fullmatch(name) and not _SECRET.search(name)
    }
