"""As causes.c, for mpi4py."""

import sys

import numpy as np
from mpi4py import MPI

comm, fixed = MPI.COMM_WORLD, "fixed" in sys.argv
peer = comm.rank ^ 1
field, ghost = np.ones(1 << 18), np.ones(1 << 18)


def work(ms):
    end = MPI.Wtime() + ms * 1e-3
    while MPI.Wtime() < end:
        pass


def pickled_list():
    if fixed:
        comm.Sendrecv(field[:50_000], peer, recvbuf=ghost[:50_000], source=peer)
    else:
        comm.sendrecv(values, peer, source=peer)  # pickled_list
    work(2)


def python_sums():
    work(1)
    for first in range(0, 300, count := 300 if fixed else 1):
        comm.Allreduce(field[first : first + count], ghost[first : first + count])  # python_sums


values = field[:50_000].tolist()
step, steps = {"pickled_list": (pickled_list, 120), "python_sums": (python_sums, 300)}[sys.argv[1]]
comm.Barrier()
began = MPI.Wtime()
for _ in range(steps * int(sys.argv[-1] if sys.argv[-1].isdecimal() else 100) // 100):
    step()
if comm.rank == 0:
    print(f"elapsed {MPI.Wtime() - began:.4f}")
