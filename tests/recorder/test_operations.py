"""Peers and byte counts of everything beyond plain messages."""

import json

import pytest
from recorder.tracing import EVERY_MPI, build, counts, operations, rows, trace_of
from support import mpis


def test_every_form_has_its_bytes_and_an_end(mpi, tmp_path):
    trace = trace_of(mpi, tmp_path, *mpi.build("byte_counts.py"), tmp_path)
    for rank in (0, 1):
        expected = [tuple(row) for row in json.loads((tmp_path / f"expected.{rank}.json").read_text())]
        own = operations(trace, rank=rank)
        assert rows(own, "function", "kind", "peer", "bytes", "bytes_received") == expected
    every = operations(trace)
    assert set(every["state"]) == {"complete"}

    together = every.query("kind == 'collective'").groupby("collective")
    assert set(together.size()) == {2}
    assert set(together["function"].nunique()) == {1}

    ends = every.query("rank == 0").groupby("function", observed=True)["completed_by"].agg(list)
    assert ends["MPI_Put"] == ["MPI_Win_fence", "MPI_Win_complete"]
    assert ends["MPI_Get"] == ["MPI_Win_flush"]
    assert ends["MPI_Rget"] == ["MPI_Wait"]
    assert ends["MPI_File_read_all_begin"] == ["MPI_File_read_all_begin", "MPI_File_read_all_end"]

    # MPI-IO talks among the ranks, and none of that is the program's own.
    assert sorted(trace.messages["bytes"]) == [12, 12, 20, 96, 96]
    assert not {"MPI_Isend", "MPI_Irecv", "MPI_Send"} & counts(trace).keys()


@pytest.fixture(scope="module", params=EVERY_MPI)
def four_ranks(request, tmp_path_factory):
    mpi = mpis.require(request.param)
    return trace_of(mpi, tmp_path_factory.mktemp("four"), *build(mpi, "communicators.c"), ranks=4)


def test_peers_are_ranks_of_the_world(four_ranks):
    table = four_ranks.messages
    assert table["tag"].tolist() == table["sender"].tolist()
    routes = [dict(rows(group, "sender", "receiver")) for _, group in table.groupby("comm")]
    expected = [
        {0: 2, 2: 0},
        {1: 3, 3: 1},
        {0: 1, 1: 2, 2: 3, 3: 0},
        {0: 3, 1: 0, 2: 1, 3: 2},
        {0: 1, 1: 0},
        {2: 3, 3: 2},
        {1: 2, 2: 3, 3: 1},
        {2: 1, 0: 3, 3: 0, 1: 2},
        {2: 0, 0: 3, 3: 1, 1: 2},
    ]
    assert sorted(sorted(route.items()) for route in routes) == sorted(sorted(e.items()) for e in expected)


def test_collectives_between_two_groups(four_ranks):
    def sizes(rank):
        return rows(operations(four_ranks, "between_groups", rank), "bytes", "bytes_received")

    assert sizes(0) == [(12, 0), (0, 16), (8, 0), (0, 20), (4, 16)]
    assert sizes(2) == [(0, 0)] * 4 + [(4, 16)]
    assert sizes(1) == sizes(3) == [(0, 12), (8, 0), (0, 4), (20, 0), (8, 8)]
    every = operations(four_ranks, "between_groups")
    assert every.groupby("collective").size().tolist() == [4] * 5
    assert set(every.query("function == 'MPI_Bcast' and rank != 2")["peer"]) == {0}
