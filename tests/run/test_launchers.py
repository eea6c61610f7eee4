"""What `run` makes of a launcher's command line and variables. Slurm's are set as its source sets them."""

import shlex
import shutil
import sys

import pytest
from support.processes import run

import overlaptrace
from overlaptrace.record import settings
from overlaptrace.record.launchers import forwarding, rank_context

VALUES = {"A": "x", "B": "y"}
STEP = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_PROCID": "0"}


@pytest.mark.parametrize(
    ("typed", "started"),
    [
        ("srun --export=NONE app", "srun --export=A,B app"),
        (
            "srun -p test -n 4 --export C=1 app --export=NONE",
            "srun -p test -n 4 --export C=1,A,B app --export=NONE",
        ),
        ("env C=1 time -p srun --export=NONE ./app", "env C=1 time -p srun --export=A,B ./app"),
        ("mpiexec.hydra -genvnone app", "mpiexec.hydra -genv A x -genv B y -genvnone app"),
        ("OPEN -n 1 a : -n 1 b", "OPEN -x A -x B -n 1 a : -x A -x B -n 1 b"),
        ("OPEN --mca mca_base_env_list C a", "OPEN --mca mca_base_env_list 'C;A;B' a"),
        ("OPEN -n 2 a mca_base_env_list C", "OPEN -x A -x B -n 2 a mca_base_env_list C"),
        ("srun --export ALL,C=1 app", None),
        ("srun ./app --export out.vtk", None),
        ("srun --kill-on-bad-exit cat --export out.vtk", None),
        ("mpiexec.hydra -n 2 app -envlist", None),
        ("./app --with OPEN -n 2", None),
        ("timeout 9 cat srun --export=NONE", None),
    ],
)
def test_the_launchers_options_are_amended_and_the_programs_never(openmpi, typed, started):
    def words(line):
        return [str(openmpi.mpiexec[0]) if word == "OPEN" else word for word in shlex.split(line)]

    assert forwarding(words(typed), VALUES)[0] == words(started or typed)


@pytest.mark.parametrize("name", ["SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"])
def test_slurms_export_is_widened_though_a_script_hides_srun(monkeypatch, name):
    monkeypatch.setenv(name, "NONE")
    assert forwarding(["./job.sh"], VALUES)[1][name] == "A,B"


@pytest.mark.parametrize(
    ("variables", "command", "place"),
    [
        (STEP | {"SLURM_STEP_NUM_TASKS": "4"}, "./app", (0, 4)),
        (STEP | {"SLURM_STEP_NUM_TASKS": "4", "PMIX_RANK": "0"}, "./app", (0, 4)),
        (STEP | {"SLURM_STEP_NUM_TASKS": "1", "PMI_RANK": "3", "PMI_SIZE": "8"}, "./app", (3, 8)),
        (STEP | {"SLURM_STEP_NUM_TASKS": "1"}, "env A=1 mpiexec ./app", None),
        (STEP | {"SLURM_STEP_NUM_TASKS": "1", "SLURM_PTY_PORT": "4000"}, "./job.sh", None),
        (STEP | {"SLURM_STEP_ID": "4294967290"}, "./job.sh", None),
        ({"SLURM_JOB_ID": "7", "SLURM_PROCID": "0"}, "./job.sh", None),
        ({"PALS_RANKID": "5"}, "./app", (5, 0)),
        ({"ALPS_APP_PE": "2"}, "./app", (2, 0)),
        ({"FLUX_TASK_RANK": "1", "FLUX_JOB_SIZE": "2", "SLURM_PROCID": "0"}, "./app", (1, 2)),
    ],
)
def test_whether_this_process_is_a_rank(monkeypatch, variables, command, place):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    found = rank_context(command.split())
    assert (found and found[:2]) == place


def test_a_report_under_a_launcher_that_gives_no_size_asks_mpi(mpich, tmp_path):
    mpich.trace(tmp_path, *mpich.build("greet.c"))
    report = [sys.executable, "-m", "overlaptrace", "report", "--json", tmp_path]
    assert run(report, env={"PALS_RANKID": "0"}).stdout == run(report).stdout


def test_an_install_path_with_a_colon_works(mpich, tmp_path, monkeypatch):
    (installed := tmp_path / "v1:2").mkdir()
    library = installed / shutil.copy(settings.recorder_library(), installed)
    monkeypatch.setattr(settings, "recorder_library", lambda: library)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    values = settings.variables(settings.Settings(), tmp_path / "trace", 1, {})
    mpich.run("env", *(f"{name}={value}" for name, value in values.items()), *mpich.build("greet.c"))
    assert overlaptrace.load(tmp_path / "trace").complete
