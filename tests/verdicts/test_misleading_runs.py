"""Runs that mislead an overlap analysis, on real MPIs."""

import os
import sys

import pytest
from support import mpis
from support.processes import start, stop

import overlaptrace
from overlaptrace.analysis import analyse

pytestmark = [pytest.mark.alone, pytest.mark.slow_on_openmpi]

# With these, shared memory moves fragments, and only while the sender is in MPI.
SENDER_DRIVEN = {"MPIR_CVAR_CH4_CMA_ENABLE": "0", "OMPI_MCA_smsc": "^cma"}


def line_of(comment):
    lines = (mpis.PROGRAMS / "misleading.c").read_text().splitlines()
    return f"misleading.c:{next(n for n, line in enumerate(lines, start=1) if f'/* {comment} */' in line)}"


def analysed(mpi, folder, case, env=None):
    mpi.trace(folder, *mpi.build("misleading.c"), case, env=env)
    return analyse(overlaptrace.load(folder))


def test_a_sender_that_makes_no_progress_is_not_late(mpi, tmp_path):
    analysis = analysed(mpi, tmp_path, "idle-sender", SENDER_DRIVEN)
    worst = analysis.findings[0]
    assert (worst.kind, worst.site, worst.ranks) == ("busy-peer", line_of("idle send"), (1,))
    assert "The sender had posted" in worst.summary
    assert sum(f.seconds for f in analysis.findings if f.kind == "late-sender") < worst.seconds / 4


def test_a_rank_that_works_twice_as_long_causes_waiting_and_not_transfer(mpi, tmp_path):
    analysis = analysed(mpi, tmp_path, "slow-rank")
    worst = analysis.findings[0]
    assert (worst.kind, worst.site, worst.peer_site) == (
        "late-sender",
        line_of("early receive"),
        line_of("slow send"),
    )
    assert analysis.overlap.waiting_seconds > analysis.overlap.transfer_seconds


def test_a_broadcast_polled_rarely_stalls_between_polls(mpi, tmp_path):
    analysis = analysed(mpi, tmp_path, "rare-polls", SENDER_DRIVEN)
    found = {finding.kind: finding.site for finding in analysis.findings}
    assert found["stalled-transfer"] == line_of("polled broadcast")
    assert "deferred-start" not in found


def test_a_payload_receive_posted_after_the_work_is_a_late_receiver(mpi, tmp_path):
    worst = analysed(mpi, tmp_path, "size-first").findings[0]
    assert (worst.kind, worst.site, worst.peer_site) == (
        "late-receiver",
        line_of("payload send"),
        line_of("payload receive"),
    )


@pytest.mark.parametrize("fragments", [True, False])
def test_descheduling_neither_makes_nor_hides_a_blocking_test(mpi, tmp_path, fragments):
    hogs = [start([sys.executable, "-S", "-c", "while True: pass"]) for _ in range(min(os.cpu_count(), 4))]
    try:
        program = mpi.build(mpis.SAMPLES / "halo.c")
        mpi.trace(
            tmp_path,
            *program,
            "--one-way",
            "--steps",
            "6",
            "--work-ms",
            "10",
            "--messages",
            "2",
            env=SENDER_DRIVEN if fragments else {},
        )
    finally:
        for hog in hogs:
            stop(hog)
    analysis = analyse(overlaptrace.load(tmp_path))
    assert any(finding.kind == "blocking-test" for finding in analysis.findings) != fragments
