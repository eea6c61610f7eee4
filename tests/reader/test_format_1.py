"""A trace of format version 1 stays readable. The fixture is tests/programs/sampler.c on MPICH."""

from recorder.tracing import both_ways, calls, counts, messages, operations, rows

from overlaptrace.analysis import analyse
from overlaptrace.read import load
from overlaptrace.render.report_json import report


def test_its_values(copy):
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
    assert rows(trace.ranks, "start_ns", "end_ns") == [(340398866, 404081823), (340425952, 396422464)]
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
