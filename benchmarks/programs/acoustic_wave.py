"""A 3D acoustic wave in Devito, on two ranks. DEVITO_MPI chooses how its halos are exchanged.

acoustic_wave.py STEPS           runs it
acoustic_wave.py STEPS TURNS     under no_peers.c, prints the median times of the three runs for a step
"""

import ctypes
import sys

import numpy as np
from devito import Eq, Grid, Operator, TimeFunction, solve
from mpi4py import MPI

steps = int(sys.argv[1])
grid = Grid(shape=(96, 224, 224), extent=(950.0, 2230.0, 2230.0), topology=(2, 1, 1))
pressure = TimeFunction(name="pressure", grid=grid, time_order=2, space_order=8)
pressure.data[:] = 1.0
wave = pressure.dt2 - 1.5**2 * pressure.laplace
propagate = Operator([Eq(pressure.forward, solve(wave, pressure.forward))])


def seconds_of(count: int) -> float:
    grid.comm.Barrier()
    start = MPI.Wtime()
    propagate.apply(time_m=1, time_M=count, dt=1.0)
    return MPI.Wtime() - start


def step_seconds() -> float:
    """The difference leaves out what each call of the operator does once."""
    return (seconds_of(steps + 2) - seconds_of(2)) / steps


def exchange_seconds(size: int) -> float:
    outgoing, incoming = np.ones((2, size), np.uint8)
    grid.comm.Barrier()
    start = MPI.Wtime()
    for _ in range(steps):
        grid.comm.Sendrecv(outgoing, 1 - grid.comm.rank, recvbuf=incoming)
    return (MPI.Wtime() - start) / steps


seconds_of(steps)
if len(sys.argv) > 2:
    no_peers, sent = (
        ctypes.c_int.in_dll(ctypes.CDLL(None), "no_peers"),
        ctypes.c_long.in_dll(ctypes.CDLL(None), "bytes_sent"),
    )
    size, times = sent.value // steps, []
    for _ in range(int(sys.argv[2])):
        alone = exchange_seconds(size)
        no_peers.value = 1
        work = step_seconds()
        no_peers.value = 0
        times.append(grid.comm.allreduce(np.array([alone, work, step_seconds()])) / 2)
    if grid.comm.rank == 0:
        print(*np.median(times, axis=0), sep="\n")
