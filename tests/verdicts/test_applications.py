"""Real applications from Debian, traced and untraced."""

import re
import shutil
from pathlib import Path

import pytest
from support import mpis
from support.processes import missing

import overlaptrace
from overlaptrace.analysis import analyse
from overlaptrace.render.report_json import report

pytestmark = pytest.mark.alone

MELT = Path("/usr/share/lammps/examples/melt/in.melt")
HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")


def require(program, data):
    if not shutil.which(program) or not data.exists():
        missing(f"{program} or {data} is not installed")
    return mpis.require("debian-openmpi")


def sound_report(folder):
    summary = report(analyse(overlaptrace.load(folder)))
    assert summary["complete"]
    assert summary["messages"]["matched"] > 1000
    assert summary["messages"]["unmatched"] == summary["messages"]["received_before_sent"] == 0
    assert 0 < summary["overlap"]["exposed_seconds"] < summary["run_seconds"]
    return summary


def test_lammps_melts_the_same(tmp_path):
    mpi, command = require("lmp", MELT), ["lmp", "-in", MELT, "-log", "none"]

    def thermodynamics(result):
        return re.search(r"Step +Temp.*?\n(.*?)Loop time", result.stdout, re.DOTALL)[1]

    assert thermodynamics(mpi.trace(tmp_path, *command)) == thermodynamics(mpi.run(*command))
    summary = sound_report(tmp_path)
    # It posts a receive, sends and waits, with nothing in between.
    assert summary["overlap"]["hidden_low"] < 0.1
    assert all("LAMMPS_NS::" in finding["site"] for finding in summary["findings"])


def test_hpcc_passes_its_own_checks_with_the_same_residuals(tmp_path):
    mpi = require("hpcc", HPCC_INPUT)
    lines = HPCC_INPUT.read_text().splitlines()
    lines[5], lines[10] = "200 Ns", "1 Ps"  # small, on a 1 x 2 grid
    results = []
    for name in ("untraced", "traced"):
        (folder := tmp_path / name).mkdir()
        (folder / "hpccinf.txt").write_text("\n".join(lines) + "\n")
        mpi.run("hpcc", cwd=folder) if name == "untraced" else mpi.trace(folder / "trace", "hpcc", cwd=folder)
        checks = r"^(Success|HPL_RnormI|HPL_XnormI|MPIRandomAccess_Errors|MPIFFT_maxErr|PTRANS_residual)=(.*)"
        results.append(dict(re.findall(checks, (folder / "hpccoutf.txt").read_text(), re.MULTILINE)))
    assert results[0] == results[1]
    assert (results[1]["Success"], len(results[1])) == ("1", 6)
    sound_report(tmp_path / "traced" / "trace")
