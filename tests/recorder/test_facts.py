"""The facts behind the causes: datatypes' grain, MPI_Pready's request, CPUs, and mpi4py's pickling."""

import os

import pytest
from recorder.tracing import build, calls, line_of, operations, rows, trace_of, unharmed
from support import mpis
from support.causes import program

from overlaptrace.read import load


@pytest.mark.parametrize("name", ["mpich", "openmpi", "debian-mpich", "mpich-abi"])
def test_the_blocks_of_each_datatype(name, tmp_path):
    mpi = mpis.require(name)
    found = operations(trace_of(mpi, tmp_path, *build(mpi, "grains.c"), ranks=1))
    assert not found.query("kind == 'receive'")["block_bytes"].any()
    assert rows(found.query("kind != 'receive'"), "tag", "datatype", "block_bytes", "stride_bytes") == [
        (1, "vector", 8, 20),
        (2, "", 0, 0),
        (3, "indexed", 32, 80),
        (4, "subarray", 48, 240),
        (5, "subarray", 8, 80),
        (6, "struct", 6, 12),
        (7, "resized", 8, 24),
        *[(tag, "vector", 2, 16) for tag in (8, 9, 10, -1)],
        (11, "", 0, 0),
        (12, "", 0, 0),
        (102, "struct", 1, 3),
        (140, "", 0, 0),
    ]


def test_each_pready_names_its_own_send(mpi, tmp_path):
    trace = trace_of(mpi, tmp_path, *program(mpi), "late_partitions", "6")
    sends = trace.operations.query("kind == 'send'")
    assert trace.readies["operation"].tolist() == sends.index.tolist()
    assert (trace.readies["call"].to_numpy() == sends["post_call"].to_numpy() + 1).all()
    assert len(sends) == 3


def test_the_cpus_of_a_rank_that_binds_itself(mpich, tmp_path):
    ranks = trace_of(mpich, tmp_path, *program(mpich), "ranks_on_one_core", "3").ranks
    allowed = sum(1 << cpu for cpu in os.sched_getaffinity(0))
    assert [int(mask, 16) for mask in ranks["cpus"]] == [allowed & -allowed] * 2
    assert all(int(mask, 16) & allowed == allowed for mask in ranks["host_cpus"])
    assert ranks["machine"][0] == ranks["machine"][1] != ""


def test_only_mpi4pys_own_pickling_is_recorded_and_it_works_as_before(mpi, tmp_path):
    assert "refused True" in unharmed(mpi, tmp_path, *mpi.build("pickles.py"), ranks=1).stdout
    made, line = calls(load(tmp_path)), line_of("pickles.py", "# through mpi4py")
    assert rows(made[made["function"].str.startswith("pickle")], "function", "label") == [
        *[("pickle.dumps", line), ("pickle.loads", line)] * 3,
        ("pickle.loads", line_of("pickles.py", "sendrecv(Talks")),
    ]
    assert line_of("pickles.py", "# inside") in set(made["label"])
