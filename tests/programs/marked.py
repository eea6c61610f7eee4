"""Nested regions, and one on another thread."""

import threading
import time

from mpi4py import MPI

import overlaptrace


@overlaptrace.region("decorated")
def synchronise():
    MPI.COMM_WORLD.Barrier()


def aside():
    with overlaptrace.region("aside"):
        pass


for _ in range(3):
    with overlaptrace.region("step <b>\x1b[2J"):
        time.sleep(0.001)
        synchronise()
thread = threading.Thread(target=aside)
thread.start()
thread.join()
