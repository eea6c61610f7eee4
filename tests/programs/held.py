"""Steps of one to three messages each way, for `run --experiment`."""

import time

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
other = 1 - world.rank
incoming = np.zeros((3, 8192))
for step in range(42):
    outgoing = np.full(8192, float(step))
    parts = 1 + step % 3
    requests = [world.Irecv(incoming[part], other, part) for part in range(parts)]
    requests += [world.Isend(outgoing, other, part) for part in range(parts)]
    end = time.perf_counter() + 1e-3
    while time.perf_counter() < end:
        pass
    MPI.Request.Waitall(requests)
    assert (incoming[:parts] == step).all()
print(f"rank {world.rank} done")
