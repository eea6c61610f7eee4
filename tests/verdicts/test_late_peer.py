"""Calls that wait for a peer without a message, on a real MPI."""

import pytest
from support import mpis
from support.cases import slow

import overlaptrace
from overlaptrace.analysis import analyse

pytestmark = pytest.mark.alone

KINDS = {
    "late_complete": "late-sender",
    "polled_epoch": "late-sender",
    "late_post": "late-receiver",
    "create_group": "late-arrival",
    "create_intercomm": "late-arrival",
    "split_write": "late-arrival",
}


@pytest.mark.parametrize(
    ("case", "mpi"), [*((case, "mpich") for case in KINDS), *(slow(case, "openmpi") for case in KINDS)]
)
def test_the_rank_that_is_early_waits(tmp_path, case, mpi):
    mpi = mpis.require(mpi)
    mpi.trace(tmp_path / "trace", *mpi.build("late_peer.py"), case, tmp_path / "data", ranks=2)
    analysis = analyse(overlaptrace.load(tmp_path / "trace"))
    assert (analysis.findings[0].kind, analysis.findings[0].worst_rank) == (KINDS[case], 0)
    assert analysis.messages["matched"] == analysis.messages["unmatched"] == 0
