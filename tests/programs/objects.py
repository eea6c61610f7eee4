"""Python objects, which mpi4py receives with a matched probe. The sender is late."""

import time

from mpi4py import MPI
from mpi4py.util import pkl5

world = MPI.COMM_WORLD
for comm in (world, pkl5.Intracomm(world)):
    for length in (10, 50_000):
        if world.rank == 0:
            world.recv(source=1, tag=1)
            time.sleep(0.05)
            comm.send(bytes(length), 1)
        else:
            world.send(None, 0, tag=1)
            assert comm.recv() == bytes(length)
