"""A real Slurm of one node, which the tests start for themselves. `make test-slurm` installs and runs it."""

import json
import os
import shlex
import shutil
import socket
import sys
import time

import pytest
from support import mpis
from support.processes import missing, run, start, stop

pytestmark = [pytest.mark.slow, pytest.mark.alone]

RUN = [sys.executable, "-m", "overlaptrace", "run"]
SRUN = ["srun", "--mpi=pmi2", "-n", "2"]
CONFIGURATION = """ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 State=UNKNOWN
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    """The environment of its commands."""
    if os.geteuid() != 0 or not all(map(shutil.which, ("munged", "slurmctld", "slurmd", "srun"))):
        missing("Slurm needs root and its packages; `make test-slurm` installs them")
    folder = tmp_path_factory.mktemp("slurm")
    host, ports = socket.gethostname().split(".")[0], (free_port(), free_port())
    (folder / "slurm.conf").write_text(CONFIGURATION.format(host=host, ports=ports, folder=folder))
    (folder / "munge.key").write_bytes(os.urandom(128))
    env = {"SLURM_CONF": str(folder / "slurm.conf")}
    files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
    daemons = [start(["munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files])]
    try:
        while not (folder / "munge.socket").exists():
            assert daemons[0].poll() is None
            time.sleep(0.1)
        daemons += [
            start(["sh", "-c", f"exec {name} -D 2>/dev/null"], env) for name in ("slurmctld", "slurmd")
        ]
        while "idle" not in run(["sinfo"], env, check=False).stdout:
            assert all(daemon.poll() is None for daemon in daemons), (folder / "slurmd.log").read_text()
            time.sleep(0.5)
        yield env
    finally:
        for daemon in reversed(daemons):
            stop(daemon)


@pytest.fixture
def greet(mpich):
    return str(mpich.build("greet.c")[0])


def report(folder, *flags):
    return json.loads(mpis.overlaptrace("report", folder, "--json", *flags).stdout)


def assert_whole(folder):
    found = report(folder)
    assert (found["complete"], len(found["ranks"]), found["calls"]["MPI_Allreduce"]["count"]) == (True, 2, 2)


@pytest.mark.parametrize(
    ("flags", "env"), [([], {}), (["--export=NONE"], {}), ([], {"SRUN_EXPORT_ENV": "NONE"})]
)
def test_around_srun(slurm, greet, flags, env, tmp_path):
    run([*RUN, "-o", tmp_path, "--", *SRUN, *flags, greet], slurm | env)
    assert_whole(tmp_path)


def test_inside_srun_and_again_with_force(slurm, greet, tmp_path):
    for _ in range(2):
        run([*SRUN, *RUN, "--force", "-o", tmp_path, "--", greet], slurm)
        assert_whole(tmp_path)
    assert not report(tmp_path)["jobs"]


def test_open_mpi_through_pmix(slurm, tmp_path):
    mpi = mpis.require("debian-openmpi")
    run([*RUN, "-o", tmp_path, "--", "srun", "--mpi=pmix", "-n", "2", *mpi.build("greet.c")], slurm | mpi.env)
    assert_whole(tmp_path)


def test_a_batch_script_with_two_steps_and_no_exported_environment(slurm, greet, tmp_path):
    steps = "; ".join(shlex.join([*SRUN[:-1], ranks, greet]) for ranks in "23")
    script = shlex.join([*RUN, "-o", str(tmp_path / "trace"), "--", "sh", "-c", steps])
    run(["sbatch", "--wait", "--export=NONE", "-n", "3", "-o", tmp_path / "log", "--wrap", script], slurm)
    assert "Timeline:" in (tmp_path / "log").read_text()
    assert [job["ranks"] for job in report(tmp_path / "trace")["jobs"]] == [2, 3]


def test_the_shell_of_srun_pty_is_no_rank(slurm, greet, tmp_path):
    inner = shlex.join([*RUN, "-o", str(tmp_path), "--", "sh", "-c", shlex.join([*SRUN, "--overlap", greet])])
    shell = shlex.join(
        ["srun", "-n", "2", "--pty", "sh", "-c", f'test "$SLURM_PROCID" != 0 || {inner}; true']
    )
    run(["script", "--quiet", "--return", "--command", shell, "/dev/null"], slurm)
    assert (tmp_path / "timeline.html").exists()
    assert_whole(tmp_path)


def test_a_cancelled_job_keeps_its_calls(slurm, mpich, tmp_path):
    job = start(
        [*SRUN, "--job-name=hung", *RUN, "-o", tmp_path, "--", *mpich.build("endings.c"), "straggler"], slurm
    )
    try:
        while "MPI_Wait" not in mpis.overlaptrace("report", tmp_path, check=False).stdout:
            assert job.poll() is None
        run(["scancel", "--name=hung"], slurm)
        job.wait(60)
    finally:
        stop(job)
    assert [rank["open_call"] for rank in report(tmp_path)["ranks"]] == ["MPI_Wait", None]
