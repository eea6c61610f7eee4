"""Python functions for a stack sampler to find, each between two barriers."""

import time

from mpi4py import MPI


def spin():
    end = time.monotonic() + 0.15
    while time.monotonic() < end:
        pass


def relax():
    spin()


def smooth():
    spin()


MPI.COMM_WORLD.Barrier()
relax()
MPI.COMM_WORLD.Barrier()
smooth()
MPI.COMM_WORLD.Barrier()
