"""Rank 1 puts into rank 0's window, and one of them is late in each epoch."""

import sys
import time

from mpi4py import MPI

case, world = sys.argv[1], MPI.COMM_WORLD
window, peer = MPI.Win.Allocate(8, comm=world), world.group.Excl([world.rank])


def work(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


for _ in range(10):
    if world.rank == 0:
        work(0.02 * (case == "late_post"))
        window.Post(peer)
        while not (window.Test() if case == "polled" else window.Wait()):
            pass
    else:
        window.Start(peer)
        window.Put(bytes(8), 0)
        work(0.02 * (case != "late_post"))
        window.Complete()
window.Free()
