"""Rank 1 is late in every step, and rank 0 waits for it in the way that the first argument names."""

import sys
import time

from mpi4py import MPI

world = MPI.COMM_WORLD
is_late, peer = world.rank == 1, world.group.Excl([world.rank])


def work():
    end = time.monotonic() + 0.02 * is_late
    while time.monotonic() < end:
        pass


def late_complete(wait=MPI.Win.Wait):
    if is_late:
        window.Start(peer)
        window.Put(bytes(8), 0)
        work()
        window.Complete()
    else:
        window.Post(peer)
        while not wait(window):
            pass


def polled_epoch():
    late_complete(MPI.Win.Test)


def late_post():
    work()
    if is_late:
        window.Post(peer)
        window.Wait()
    else:
        window.Start(peer)
        window.Put(bytes(8), 1)
        window.Complete()


def create_group():
    work()
    world.Create_group(world.group).Free()


def create_intercomm():
    work()
    MPI.COMM_SELF.Create_intercomm(0, world, 1 - world.rank).Free()


def split_write():
    work()
    file.Write_at_all_begin(8 * world.rank, data := bytes(8))
    file.Write_at_all_end(data)


window = MPI.Win.Allocate(8, comm=world)
file = MPI.File.Open(world, sys.argv[2], MPI.MODE_CREATE | MPI.MODE_WRONLY)
for _ in range(10):
    globals()[sys.argv[1]]()
file.Close()
window.Free()
