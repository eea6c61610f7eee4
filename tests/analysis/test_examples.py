"""The lines that show each remedy are real code."""

import re

from support import mpis
from support.processes import run

from overlaptrace.analysis import findings
from overlaptrace.analysis.findings.examples import examples

C_NAMES = """#include <mpi.h>
extern double in[], out[], field[], *mine, *theirs, compute(int);
extern int n, peer, rank, size, blocks, done, which, interior, boundary, cells[], stride, colour, steps, unit;
extern MPI_Aint bytes; extern MPI_Comm comm, node; extern MPI_Win window;
extern MPI_Request request, requests[]; extern MPI_Status status;
"""
FORTRAN_NAMES = """use mpi
implicit none
double precision :: in(9), out(9), field(9), local_sum
integer :: n, peer, rank, size, block, blocks, which, interior, boundary, cells(9), stride, colour, i, ierr
integer :: step, steps, unit, comm, node, window, request, requests(9), status(MPI_STATUS_SIZE)
integer(MPI_ADDRESS_KIND) :: bytes, mine, theirs
logical :: done
"""
PYTHON_NAMES = """import numpy as np
from mpi4py import MPI
comm = node = MPI.COMM_WORLD
peer, n, steps, stride, colour, interior, boundary = 0, 2, 1, 2, 0, 0, 0
blocks, cells, ghosts, status, compute = [0], [0, 1], [2, 3], MPI.Status(), float
field, incoming, outgoing, requests = np.zeros(4), np.zeros(2), np.zeros(2), [MPI.REQUEST_NULL]
request, held = MPI.REQUEST_NULL, []
"""
# What a peer would have done, for those that need one.
PEERS = {
    "send-early": "held = comm.Irecv(incoming, 0)",
    "post-early": "held = comm.Isend(outgoing, 0)",
    "receive-in-order": "held = [comm.Isend(outgoing, 0) for _ in range(n)]",
    "pready": "held = comm.Precv_init(incoming, n, 0, 0); held.Start()\n"
    "request = comm.Psend_init(outgoing, n, 0, 0)",
}


def in_language(language):
    return {name: forms[language] for name, forms in examples().items() if language in forms}


def test_each_is_used_and_has_every_language():
    folder = mpis.ROOT.joinpath(*findings.__name__.split("."))
    words = set(re.findall(r'"([a-z-]+)"', "".join(file.read_text() for file in folder.glob("*.py"))))
    assert examples().keys() - words == {"keep-communicator", "keep-window"}
    assert [name for name, forms in examples().items() if len(forms) < 3] == ["buffers"]


def test_those_in_c_compile(mpich, tmp_path):
    bodies = "".join(f"void f{n}(void) {{\n{text}\n}}\n" for n, text in enumerate(in_language("c").values()))
    (tmp_path / "all.c").write_text(C_NAMES + bodies)
    run([*mpich.cc, "-fsyntax-only", "-Wall", "-Werror", tmp_path / "all.c"])


def test_those_in_fortran_compile(tmp_path):
    texts = enumerate(in_language("fortran").values())
    (tmp_path / "all.f90").write_text(
        "".join(f"subroutine f{n}\n{FORTRAN_NAMES}{text}\nend\n" for n, text in texts)
    )
    run([*mpis.require("debian-mpich").fortran, "-fsyntax-only", tmp_path / "all.f90"])


def test_those_in_python_run(mpich, tmp_path):
    ending = "if held: MPI.Request.Waitall(held if isinstance(held, list) else [held])\n"
    texts = in_language("python").items()
    parts = (f"{PYTHON_NAMES}{PEERS.get(name, '')}\n{text}\n{ending}" for name, text in texts)
    (tmp_path / "all.py").write_text("".join(parts))
    mpich.run(mpich.python, tmp_path / "all.py", ranks=1)
