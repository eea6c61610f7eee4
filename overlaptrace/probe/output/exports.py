"""The support matrix as shell variables, for another project's tests to skip by."""

import re
import shlex

from overlaptrace.probe.results import Probe


def exports(probe: Probe) -> str:
    values = {"mpi": probe.system.mpi}
    values |= {f"{row.operation}_{row.memory}": row.result for row in probe.support}
    return "".join(
        f"export OVERLAPTRACE_PROBE_{re.sub('[^A-Z0-9]', '_', name.upper())}={shlex.quote(value)}\n"
        for name, value in values.items()
    )
