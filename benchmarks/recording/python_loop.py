"""Small messages to itself through mpi4py. It makes as many calls as each line says, and prints the time."""

import time

import numpy as np
from mpi4py import MPI


def exchange(calls: int) -> None:
    comm, incoming, outgoing = MPI.COMM_WORLD, np.zeros(1), np.ones(1)
    for _ in range(calls // 3):
        MPI.Request.Waitall([comm.Irecv(incoming, 0), comm.Isend(outgoing, 0)])


print("ready", flush=True)
# Not every launcher passes on the end of input, so 0 ends it.
while calls := int(input()):
    start = time.perf_counter_ns()
    exchange(calls)
    print(time.perf_counter_ns() - start, flush=True)
