"""mpi4py's own tests end the same way traced as untraced. `make mpi4py-suite` fetches and runs them."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest
from support import mpis
from support.processes import missing

from overlaptrace.analysis import analyse
from overlaptrace.read import load
from overlaptrace.render.report_json import report
from overlaptrace.render.terminal import print_report

SUITE = Path(os.environ.get("MPI4PY_SUITE", mpis.ROOT / "build/mpi4py/test"))
# Only tests that crash or hang untraced belong here. One that fails untraced must fail traced too.
LEFT_OUT = {"mpich": [], "openmpi": []}
# Opening UCX for each of thousands of windows takes minutes, and so does spinning on a busy machine.
QUICKER = {
    "OMPI_MCA_osc": "^ucx",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
}


def outcomes(mpi, module, folder, watch):
    program = [*mpi.build("mpi4py_suite.py"), SUITE, folder / watch, module, *LEFT_OUT[mpi.name]]
    options = {"env": QUICKER, "cwd": folder, "timeout": 500}
    if watch == "untraced":
        mpi.run(*program, **options)
    else:
        # The datatype tests make 30 million local calls, and a report on them all takes gigabytes.
        mpi.trace(folder / "trace", *program, flags=("--watch", watch, "--max-size", "32MiB"), **options)
    return [(folder / f"{watch}.{rank}").read_text().splitlines() for rank in (0, 1)]


@pytest.mark.slow
@pytest.mark.parametrize("module", sorted(path.name for path in SUITE.glob("test_*.py")) or [None])
def test_same_outcomes(mpi, module, tmp_path, record_property):
    if module is None:
        missing("mpi4py's test suite is not there; `make mpi4py-suite` fetches it")
    untraced = outcomes(mpi, module, tmp_path, "untraced")
    record_property("outcomes", json.dumps(Counter(line.split()[-1] for line in untraced[0])))
    for watch in ("read", "mark"):
        assert outcomes(mpi, module, tmp_path, watch) == untraced
        analysis = analyse(load(tmp_path / "trace"))
        json.dumps(report(analysis), allow_nan=False)
        print_report(analysis, everything=True)
        assert analysis.trace.gaps == ()
        shutil.rmtree(tmp_path / "trace")
