"""Rank 1 waits for late messages while a Python thread of its own computes."""

import threading
import time

from mpi4py import MPI


def crunch(received):
    while not received.is_set():
        sum(range(10_000))


world = MPI.COMM_WORLD
for _ in range(6):
    if world.rank == 0:
        time.sleep(0.06)
        world.Send(bytearray(8), 1)
    else:
        received = threading.Event()
        worker = threading.Thread(target=crunch, args=(received,))
        worker.start()
        world.Recv(bytearray(8), 0)
        received.set()
        worker.join()
    world.Barrier()
