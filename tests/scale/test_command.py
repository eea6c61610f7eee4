"""`overlaptrace report` on local processes and under a launcher."""

import json
import sys

import pytest
from scale import random_jobs
from support.mpis import overlaptrace
from support.processes import run

from overlaptrace.analysis import open_run
from overlaptrace.predict.report import report_of
from overlaptrace.render import progress_bar
from overlaptrace.render.report_json import report
from overlaptrace.render.terminal import print_report

REPORT = [sys.executable, "-m", "overlaptrace", "report"]
NO_MPI = {"MPI4PY_LIBMPI": "/nonexistent/libmpi.so"}


@pytest.fixture
def folder(tmp_path):
    return random_jobs.write(tmp_path, seed=3)


def in_one_piece(folder):
    found = report_of(open_run(folder))
    return found.summary, found.outlook


def test_under_mpiexec_the_same_json_is_printed_once(mpich, folder):
    done = mpich.run(*REPORT, folder, "--json", ranks=3)
    assert (done.stdout, done.stderr) == (json.dumps(report(*in_one_piece(folder)), indent=1) + "\n", "")


def test_under_mpiexec_an_error_is_printed_once(mpich, tmp_path):
    done = mpich.run(*REPORT, tmp_path, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("is not a trace")) == (2, "", 1)


def test_local_processes_print_the_same_text_with_no_mpi(folder, capsys):
    analysis, outlook = in_one_piece(folder)
    print_report(analysis, everything=True, outlook=outlook)
    done = overlaptrace("report", folder, "--all", "--processes", 3, env=NO_MPI)
    assert (done.stdout, done.stderr) == (capsys.readouterr().out, "")


def test_a_launcher_with_no_mpi_library_is_an_error(folder):
    done = overlaptrace("report", folder, env=NO_MPI | {"PMI_RANK": "0", "PMI_SIZE": "2"}, check=False)
    assert done.returncode == 2
    assert done.stderr.startswith("overlaptrace: mpi4py cannot start MPI")


RANK = {"PMI_RANK": "1", "PMI_SIZE": "4"}
BATCH = {"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}


@pytest.mark.parametrize(
    ("env", "before", "expected"),
    [
        (RANK, [], True),
        (RANK, ["timeout", "60"], True),
        (BATCH | {"SLURM_STEP_NUM_TASKS": "4"}, [], True),
        (BATCH, [], False),
        (RANK | {"PMI_SIZE": "1", "SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4"}, [], False),
        (RANK | {"OVERLAPTRACE_DIR": "trace"}, [], False),
        (RANK, ["sh", "-c", '"$@" more; true', "sh"], False),
    ],
    ids=["rank", "wrapped", "srun", "batch-script", "one-process", "traced-job", "in-a-ranks-script"],
)
def test_mpi_starts_only_if_the_launcher_ran_this_command(env, before, expected):
    ask = "from overlaptrace.workers.machine import is_one_of_a_launch; print(is_one_of_a_launch())"
    assert run([*before, sys.executable, "-c", ask, "report", "DIR"], env=env).stdout == f"{expected}\n"


@pytest.mark.parametrize("shown", [True, False])
def test_the_bar_goes_to_standard_error(shown, capsys, monkeypatch):
    monkeypatch.setattr(progress_bar, "QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    with progress_bar.progress_bar(shown) as advance:
        advance("Aligning clocks", 0.3)
    printed = capsys.readouterr()
    assert (printed.out, "Aligning clocks" in printed.err, bool(printed.err)) == ("", shown, shown)
