"""Traces of every stored format stay readable.

format-1 and format-2 are tests/programs/sampler.c on MPICH. format-3 is `long_run.c 400 crash` in 16 KiB a
rank. format-4 is most of `grains.c partitions`. format-5 is `held.c pipeline 14` on two hosts, with
--experiment. threads-1 is `accounts.c openmp_works`.
"""

import pytest
from recorder.tracing import both_ways, calls, counts, messages, operations, rows

from overlaptrace.analysis import analyse
from overlaptrace.read import load
from overlaptrace.render.report_json import report


@pytest.mark.parametrize(
    ("copy", "spans"),
    [
        ("format-1", [(340398866, 404081823), (340425952, 396422464)]),
        ("format-2", [(79468713, 93944158), (80267819, 93684252)]),
    ],
    indirect=["copy"],
)
def test_its_values(copy, spans):
    trace = load(copy)
    assert (trace.complete, trace.watch, trace.command) == (True, "read", "sampler")
    assert trace.lanes["name"].tolist() == ["main thread", "thread 1"] * 2
    assert messages(trace) == both_ways(*[(1, 65536)] * 3, (2, 40), (3, 16))
    made = counts(trace, rank=1)
    assert (made["MPI_Test"], made["MPI_Startall"], made["MPI_Pcontrol"]) == (100, 3, 1)
    assert "MPI_Barrier" not in made
    assert trace.pauses["rank"].tolist() == [0, 1]
    assert trace.landings["words"].sum() == 6 * 16
    others = operations(trace, rank=0).query("function in ['MPI_Put', 'MPI_Irecv']")
    assert rows(others, "state", "completed_by", "peer", "bytes") == [
        ("cancelled", "MPI_Wait", 1, 0),
        ("complete", "MPI_Win_fence", 1, 32),
    ]
    assert set(calls(trace).query("function == 'MPI_Startall'")["label"]) == {"sampler.c:30"}
    assert rows(trace.ranks, "start_ns", "end_ns") == spans
    assert report(analyse(trace))["messages"] == {
        "matched": 10,
        "unmatched": 0,
        "bytes": 393328,
        "received_before_sent": 0,
    }


def test_one_rank_of_it(copy):
    trace = load(copy, ranks=[1])
    assert trace.ranks["rank"].tolist() == [1]
    assert counts(trace) == counts(load(copy), rank=1)


@pytest.mark.parametrize("copy", ["threads-1"], indirect=True)
def test_stacks_samples_and_the_states_of_threads(copy):
    analysis = analyse(load(copy))
    stacks = {tuple(frame.label for frame in stack) for stack in analysis.trace.sites["stack"]}
    assert ("accounts.c:24", "GOMP_parallel", "accounts.c:101") in stacks
    assert (len(analysis.trace.samples), len(analysis.trace.thread_states)) == (204, 217)
    assert rows(analysis.functions, "function", "samples") == [("crunch", 88)]
    # Rank 0 slept for six times 60 ms, while a second thread of rank 1 worked.
    steps = analysis.account.query("phase == 'steps'")
    assert steps["idle_ns"].iloc[0] == pytest.approx(360e6, rel=0.01)
    assert steps["compute_ns"].iloc[1] > 360e6


@pytest.mark.parametrize("copy", ["format-3"], indirect=True)
def test_parts_summaries_and_windows(copy):
    found = report(analyse(load(copy)))
    assert (found["calls"]["MPI_Allreduce"]["count"], found["calls"]["MPI_Cancel"]["count"]) == (800, 80)
    assert found["left_out"]["calls"] > 3000
    assert [rank["open_call"] for rank in found["ranks"]] == ["MPI_Bcast", None]


@pytest.mark.parametrize("copy", ["format-4"], indirect=True)
def test_grains_readies_and_cpus(copy):
    trace = load(copy)
    sends = trace.operations.query("kind == 'send'")
    assert rows(sends, "datatype", "block_bytes", "stride_bytes")[:3] == [
        ("vector", 8, 20),
        ("", 0, 0),
        ("indexed", 32, 80),
    ]
    assert rows(trace.ranks, "cpus", "host_cpus") == [("3", "3")]
    assert rows(trace.readies, "operation") == [(sends.index[-1],)] * 2


@pytest.mark.parametrize("copy", ["format-5"], indirect=True)
def test_the_wire_holds_and_rounds(copy):
    trace = load(copy)
    assert trace.wire.groupby("rank")["bytes_received"].sum().tolist() == [1837816, 1837817]
    assert rows(trace.ranks, "interface_megabits", "round_trip_ns") == [(10_000, 12_000)] * 2
    assert rows(trace.holds, "rank", "block", "count", "timed_out") == [(0, 1, 24, False), (1, 1, 24, False)]
    assert len(trace.rounds) == 2 * 13
    assert operations(trace)["completed_by"].value_counts()["MPI_Isend"] == 6 * 2 * 8
