"""Persistent halo messages between device buffers, under an MPI that starts Level Zero inside MPI_Init.

The first test is the pattern of https://github.com/pmodels/mpich/issues/6836. What is asserted follows from
the order of events. Where a late peer could change that order, one rank exchanges with itself.
"""

from pathlib import Path

import pytest
from support.cases import slow

from overlaptrace.analysis import analyse
from overlaptrace.render.report_json import report

pytestmark = pytest.mark.alone

STEPS, FACES, COPY_NS = 4, 3, 4 << 20
OF_THE_EXCHANGE = {"blocking-test", "deferred-start", "serialized-messages", "host-staging", "early-sync"}


def line_of(text):
    lines = Path(__file__).with_name("halo.c").read_text().splitlines()
    return f"halo.c:{next(n for n, line in enumerate(lines, 1) if text in line)}"


@pytest.fixture
def halo(double, tmp_path):
    def run(mode, when, kernel_ms, ranks, mpi="mpich"):
        program = double.linked(
            "halo", "halo.c", double.linked("aware.so", "double/aware_mpi.c", mpi=mpi), mpi=mpi
        )
        arguments = [when, STEPS, kernel_ms * 1000]
        trace, _ = double.trace(tmp_path, program, *arguments, env={"DOUBLE_MPI": mode}, ranks=ranks, mpi=mpi)
        work = trace.device_work
        copies = work[work["kind"] == "copy"]
        assert trace.gaps == ()
        assert (copies["end_ns"] - copies["start_ns"]).tolist() == [COPY_NS] * ranks * STEPS * FACES
        assert work["communication"].tolist() == (work["kind"] == "copy").tolist()
        found = report(analyse(trace))
        findings = {f["kind"]: f for f in found["findings"][::-1] if f["kind"] in OF_THE_EXCHANGE}
        return found, findings, set(trace.calls["function"].to_numpy()[copies["mpi_call"]])

    return run


@pytest.mark.parametrize(
    ("lists", "when", "mpi"),
    [
        ("immediate", "after", "mpich"),
        ("regular", "after", "mpich"),
        slow("immediate", "beside", "mpich"),
        slow("regular", "after", "openmpi"),
    ],
)
def test_copies_that_run_one_after_another_inside_test(halo, lists, when, mpi):
    found, findings, launchers = halo(
        f"in-test {lists}", when, kernel_ms=30 if when == "after" else 2, ranks=2, mpi=mpi
    )
    assert launchers == {"MPI_Testall"}
    for kind in ("blocking-test", "serialized-messages"):
        assert (findings[kind]["site"], findings[kind]["basis"]) == (line_of("MPI_Testall"), "observed")
    assert "GPU copies in turn" in findings["serialized-messages"]["remedy"]
    assert [(row["test_blocks"], row["basis"]) for row in found["progress"]] == [(True, "observed")]


@pytest.mark.parametrize("lists", ["immediate", "regular"])
def test_copies_that_overlap_each_other_and_the_kernel_are_no_finding(halo, lists):
    found, findings, launchers = halo(f"in-start {lists}", "beside", kernel_ms=100, ranks=1)
    assert (findings, launchers) == ({}, {"MPI_Startall"})
    assert [(row["test_blocks"], row["start_transfers"]) for row in found["progress"]] == [(False, True)]
