"""The account of real runs whose ranks have threads, nap, lack a core or write files."""

import os

import pytest
from support import mpis

import overlaptrace
from overlaptrace.analysis import analyse
from overlaptrace.analysis.results import CLASSES

pytestmark = [pytest.mark.alone, pytest.mark.slow_on_openmpi]

UNBOUND = {"PRTE_MCA_hwloc_default_binding_policy": "none"}


def line_of(comment):
    lines = (mpis.PROGRAMS / "accounts.c").read_text().splitlines()
    return f"accounts.c:{next(n for n, line in enumerate(lines, start=1) if f'/* {comment} */' in line)}"


def analysed(mpi, folder, *arguments, env=None, program=None, flags=()):
    program = program or mpi.build("accounts.c", "-fopenmp")
    mpi.trace(folder, *program, *arguments, env=UNBOUND | (env or {}), flags=flags)
    return analyse(overlaptrace.load(folder))


def sampled(*arguments, **options):
    analysis = analysed(*arguments, **options)
    if (analysis.trace.ranks["threads"] != "sampled").any():
        pytest.skip("this kernel refuses sampling")
    return analysis


def shares(analysis, rank=1):
    """Of the time in which the rank had a core, which a busy machine does not change."""
    rows = analysis.account[analysis.account["rank"] == rank]
    ns = {name: rows[f"{name}_ns"].sum() for name in CLASSES if name != "off_cpu"}
    return {name: time / sum(ns.values()) for name, time in ns.items()}


@pytest.mark.parametrize("way", ["openmp_works", "pthread_works", "helper_receives"])
def test_work_on_any_thread_is_compute(mpi, tmp_path, way):
    analysis = sampled(mpi, tmp_path, way)
    assert shares(analysis)["compute"] > 0.5
    assert analysis.functions["function"][0] == "crunch"
    assert shares(analysis, rank=0)["idle"] > 0.5


def test_work_on_a_python_thread_is_compute(mpi, tmp_path):
    assert shares(sampled(mpi, tmp_path, program=mpi.build("python_worker.py")))["compute"] > 0.5


@pytest.mark.parametrize(
    ("way", "env"),
    [
        ("openmp_spins", {"OMP_WAIT_POLICY": "active"}),
        ("openmp_spins", {"OMP_WAIT_POLICY": "passive"}),
        ("joined", {}),
    ],
)
def test_a_thread_that_only_spins_or_waits_hides_nothing(mpi, tmp_path, way, env):
    analysis = sampled(mpi, tmp_path, way, env=env)
    assert shares(analysis)["waiting"] > 0.5
    assert (analysis.findings[0].kind, analysis.findings[0].site) == ("late-sender", line_of("receive"))


def test_a_progress_thread_does_no_work(mpich, tmp_path):
    analysis = sampled(mpich, tmp_path, "alone", env={"MPIR_CVAR_ASYNC_PROGRESS": "1"})
    assert analysis.seconds()["compute"] < 0.1 * analysis.run_seconds


@pytest.mark.parametrize("sampling", ["on", "off"])
def test_a_loop_that_naps_never_computes(mpi, tmp_path, sampling):
    analysis = analysed(mpi, tmp_path, "naps", flags=["--sampling", "off"] * (sampling == "off"))
    assert shares(analysis)["waiting"] > 0.8
    assert {(each.kind, each.site) for each in analysis.findings} >= {("sleeping-poll", line_of("poll"))}


def test_without_samples_other_threads_work_is_a_range(mpi, tmp_path):
    analysis = analysed(mpi, tmp_path, "pthread_works", flags=["--sampling", "off"])
    least, most = analysis.bounds_seconds["waiting"]
    assert least < 0.6 * most
    assert set(analysis.trace.ranks["threads"]) == {"timed"}


def test_ranks_that_share_a_core_lack_it(mpi, tmp_path):
    core = str(min(os.sched_getaffinity(0)))
    program = ["taskset", "--cpu-list", core, *mpi.build("misleading.c")]
    time = sampled(mpi, tmp_path, "exchange", program=program).seconds()
    assert time["off_cpu"] > time["transfer"]


def test_file_access_is_a_finding_at_its_line(mpi, tmp_path):
    analysis = analysed(mpi, tmp_path / "trace", "none", tmp_path / "checkpoint")
    assert ("file-io", line_of("write")) in {(each.kind, each.site) for each in analysis.findings}
    assert analysis.seconds()["file_io"] > analysis.overlap.exposed_seconds


def test_waiting_in_a_collective_file_call_is_charged_to_the_late_rank(mpi, tmp_path):
    analysis = analysed(mpi, tmp_path / "trace", "none", tmp_path / "checkpoint", "late")
    assert (analysis.findings[0].kind, analysis.findings[0].ranks) == ("late-arrival", (1,))
    assert analysis.findings[0].site == line_of("open")
