"""Reaches MPI through a package and through a native library. Each call is tagged with its line here."""

import ctypes
import sys

from mpi4py import MPI

sys.path.insert(0, sys.argv[2])
import solver

library = ctypes.CDLL(sys.argv[1])


def line():
    return sys._getframe(1).f_lineno


def steps():
    while True:
        yield solver.exchange(MPI.COMM_SELF, line())


stepping = steps()
for _ in range(20):
    solver.exchange(MPI.COMM_SELF, line())
    solver.exchange(MPI.COMM_SELF, line())
    next(stepping)
    library.solver_step(line())
    library.solver_step(line())
