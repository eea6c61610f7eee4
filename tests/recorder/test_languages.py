"""Fortran, C++ and Python: each call once, on the program's own line."""

import dataclasses
import shutil

import pytest
from recorder.tracing import (
    both_ways,
    build,
    calls,
    counts,
    line_of,
    messages,
    operations,
    rows,
    trace_of,
    unharmed,
)
from support import mpis
from support.processes import missing

from overlaptrace.analysis import analyse
from overlaptrace.read import load


@pytest.mark.parametrize("binding", ["MPIF_H", "MODULE", "F08"])
@pytest.mark.parametrize("name", ["debian-mpich", "debian-openmpi"])
def test_fortran(name, binding, tmp_path):
    mpi = mpis.require(name)
    if not shutil.which("gfortran"):
        missing("gfortran is not installed")
    # mpif.h declares no interfaces, and many constants that no program uses.
    lenient = ("-fallow-argument-mismatch", "-w") if binding != "F08" else ()
    program = build(mpi, "exchange.F90", f"-D{binding}", "-ffree-line-length-none", *lenient)
    unharmed(mpi, tmp_path, *program, watch="mark")
    trace = load(tmp_path)
    once = ["Init", "Comm_rank", "Comm_split", "Recv", "Wait", "Allreduce", "Finalize"]
    expected = dict.fromkeys(once, 1) | {"Irecv": 3, "Isend": 4, "Waitall": 3}
    assert counts(trace, rank=0) == {f"MPI_{function}": count for function, count in expected.items()}
    assert messages(trace) == both_ways((1, 32000), (2, 32000), (3, 32000), (9, 4))
    assert rows(operations(trace).query("function == 'MPI_Allreduce'"), "bytes") == [(12,)] * 2
    sends = calls(trace).query("rank == 0 and function == 'MPI_Isend'")["label"].tolist()
    assert sends == [line_of("exchange.F90", "8000")] * 3 + [line_of("exchange.F90", "a second place")]
    assert trace.landings["words"].sum() == 2 * 3 * 15


def test_a_cxx_exception_through_a_call(mpi, tmp_path):
    if not shutil.which("g++"):
        missing("g++ is not installed")
    mpi = dataclasses.replace(mpi, cc=(mpi.cc[0].with_name("mpicxx"),))
    unharmed(mpi, tmp_path, *build(mpi, "exceptions.cpp"))
    trace = load(tmp_path)
    assert trace.complete
    assert operations(trace).query("function == 'MPI_Send'")["state"].tolist() == ["failed"] * 2
    assert messages(trace) == both_ways((0, 8))
    exchange = calls(trace).query("function == 'MPI_Sendrecv_replace'")
    assert set(exchange["case"]) == {"void solver::swap_with<double>(int, double)"}


def test_python_objects_wait_in_the_probe(mpi, tmp_path):
    trace = trace_of(mpi, tmp_path, *mpi.build("objects.py"))
    assert (trace.operations.query("kind != 'collective'")["partner"] >= 0).all()
    assert len(messages(trace)) == 10  # pkl5 sends the lengths first
    probes = calls(trace).query("rank == 1 and function == 'MPI_Mprobe'")
    assert set(probes["label"]) == {line_of("objects.py", "comm.recv()")}
    waiting = analyse(trace).exposed.query("rank == 1 and waiting_ns > 0")
    assert "MPI_Mprobe" in set(trace.calls["function"][waiting["call"]])


def test_python_requests_get_their_tags_and_leave_out_what_mpi4py_asks_for_itself(mpi, tmp_path):
    script = """
from mpi4py import MPI
comm = MPI.COMM_WORLD
for tag in range(1, 4):
    MPI.Request.Waitall([comm.Irecv(bytearray(8), 0), comm.Isend(bytes(tag), 0, tag)])
"""
    trace = trace_of(mpi, tmp_path, mpi.python, "-c", script, ranks=1)
    assert messages(trace) == [(0, 0, tag, tag) for tag in range(1, 4)]
    assert trace.operations.groupby("complete_call")["tag"].agg(list).tolist() == [[1, 1], [2, 2], [3, 3]]
    assert "MPI_Type_get_extent" not in set(trace.calls["function"])
