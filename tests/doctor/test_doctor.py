import pytest
from support import mpis
from support.processes import run

from overlaptrace.doctor import Status, examine, gpu
from overlaptrace.doctor.program import inspect
from overlaptrace.record.launch_line import split


@pytest.fixture
def doctor(monkeypatch, tmp_path):
    def checks(mpi, *command, timeout=90):
        for name, value in mpi.env.items():
            monkeypatch.setenv(name, value)
        return {check.subject: check for check in examine([str(word) for word in command], timeout)}

    monkeypatch.chdir(tmp_path)
    return checks


def compiled(folder, name, *arguments):
    run(["cc", *arguments, "-o", folder / name], cwd=mpis.PROGRAMS)
    return folder / name


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_with_no_arguments(mpich, tmp_path):
    env = {"PATH": f"{mpich.mpiexec[0].parent}:/usr/bin:/bin"}
    output = mpis.overlaptrace("doctor", env=env, cwd=tmp_path).stdout
    assert "traced 2 ranks on 1 host" in output
    assert "MPICH" in output
    assert output.endswith("Ready to trace.\n")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "title"), [("openmpi", "Open MPI v5"), ("debian-mpich", "MPICH Version: 4"), ("intel", "Intel")]
)
def test_a_launcher_alone_is_enough(doctor, name, title):
    mpi = mpis.require(name)
    checks = doctor(mpi, *mpi.mpiexec)
    assert title in checks["mpi"].finding
    assert checks["trial"].status == Status.OK
    assert checks["threads"].status != Status.PROBLEM


def test_the_trial_uses_the_programs_library(doctor):
    mpi = mpis.require("mpich-abi")
    checks = doctor(mpi, *mpi.command("env", "A=1", *mpi.build("sessions.c"), ranks=3))
    assert "libmpi_abi" in checks["program"].finding
    assert "libmpi_abi" in checks["mpi"].finding
    assert "3 ranks" in checks["trial"].finding


def test_a_launcher_of_another_mpi(doctor, mpich, openmpi):
    checks = doctor(openmpi, *openmpi.command(*mpich.build("sessions.c")))
    assert checks["mpi"].status == Status.PROBLEM
    assert "trial" not in checks


def test_a_launcher_that_drops_the_environment(doctor, mpich, tmp_path):
    launcher = script(tmp_path / "mpiexec", f'unset LD_PRELOAD; exec {mpich.mpiexec[0]} "$@"')
    checks = doctor(mpich, launcher, "-n", 2, *mpich.build("sessions.c"))
    assert (checks["mpi"].status, checks["trial"].status) == (Status.OK, Status.PROBLEM)
    assert "LD_PRELOAD" in checks["trial"].remedy


def test_launchers_that_fail_hang_or_are_absent(doctor, mpich, tmp_path):
    refusing = script(tmp_path / "srun", "echo no such partition; exit 9")
    assert doctor(mpich, refusing)["mpi"].quoted == ("no such partition",)
    assert "did not end" in doctor(mpich, script(tmp_path / "aprun", "sleep 600"), timeout=0.3)["mpi"].finding
    done = mpis.overlaptrace("doctor", "--", "/nowhere/mpiexec", check=False)
    assert done.returncode == 1
    assert "cannot find /nowhere/mpiexec" in done.stdout


@pytest.mark.parametrize("flags", [["-static"], [], ["-s"]], ids=["whole", "mpi-only", "stripped"])
def test_static_linking_is_noticed(flags, tmp_path):
    (main := tmp_path / "main.c").write_text(
        '#include <stdio.h>\nint PMPI_Init(void) { return puts("MPI_Init failed"); }\n'
        "int main(void) { return PMPI_Init(); }\n"
    )
    (check,), library = inspect([str(compiled(tmp_path, "app", main, *flags))], 60)
    assert (check.status, library) == (Status.PROBLEM, None)
    assert "statically linked" in check.finding


def test_other_programs(openmpi, tmp_path):
    def finding(*words):
        checks, library = inspect([str(word) for word in words], 60)
        return checks[-1].status, checks[-1].finding, library

    assert finding(openmpi.python, "app.py")[2].is_relative_to(mpis.VENVS / "openmpi")
    assert finding("./absent")[:2] == (Status.PROBLEM, "./absent cannot be found")
    assert finding(script(tmp_path / "job.sh", "true"))[0] == Status.NOTE
    assert "no debugging" in finding(*openmpi.build("sessions.c", "-s"))[1]
    stub = compiled(tmp_path, "libmpi.so", "stub_mpi.c", "-shared", "-fPIC")
    app = compiled(
        tmp_path, "app", "lookups.c", "-Wl,--no-as-needed,-z,nodefaultlib", f"-L{tmp_path}", "-lmpi"
    )
    stub.unlink()
    assert "needs libmpi.so" in finding(app)[1]


def test_an_unknown_mpi(doctor, mpich, tmp_path):
    stub = compiled(tmp_path, "libmpi.so", "stub_mpi.c", "-shared", "-fPIC")
    checks = doctor(mpich, compiled(tmp_path, "app", "lookups.c", "-Wl,--no-as-needed", stub, "-ldl"))
    assert "not an MPI that overlaptrace knows" in checks["mpi"].finding


@pytest.mark.parametrize(
    ("flags", "finding"), [([], "CUDA 12.4 driver, 4 devices"), (["-DBROKEN"], "crashed")]
)
def test_the_gpu_driver_is_asked_in_a_child(flags, finding, tmp_path, monkeypatch):
    compiled(tmp_path, "libcuda.so.1", "cuda_driver_stub.c", "-shared", "-fPIC", *flags)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert any(finding in check.finding for check in gpu.checks(60))


@pytest.mark.parametrize(
    ("launcher", "program"),
    [
        ("mpiexec", ""),
        ("", "./app -n 4"),
        ("mpiexec -n 4", "./app -x 1"),
        ("srun -p test -N2 --mpi=pmix", "python app.py"),
        ("mpirun --mca plm ssh --map-by node --oversubscribe", "app"),
        ("mpiexec -launcher-exec /bin/sh -genv A 1 -genv B=2 --unheard-of", "/bin/true"),
        ("timeout 9 flux run -n 2", "app"),
    ],
)
def test_splitting_a_command(launcher, program):
    assert split(f"{launcher} {program}".split()) == (tuple(launcher.split()), tuple(program.split()))
