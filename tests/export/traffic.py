"""Fourteen messages on two ranks, in each form that the exports treat apart."""

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
peer = 1 - world.rank
out, into = np.ones(2**15), np.zeros(2**15)

world.Sendrecv(out[:5], peer, 1, into, MPI.ANY_SOURCE, MPI.ANY_TAG)
MPI.Request.Waitall([world.Irecv(into, peer, 2), world.Isend(out, peer, 2)])

persistent = [world.Recv_init(into, peer, 3), world.Send_init(out, peer, 3)]
for _ in range(3):
    out += 1
    MPI.Prequest.Startall(persistent)
    while not MPI.Request.Testall(persistent):
        pass

# In this communicator the ranks swap numbers, so one's own world rank names the peer.
reverse = world.Split(0, peer)
reverse.Sendrecv(out[:7], world.rank, 4, into, world.rank, 4)

sent = world.isend({"python": "object"}, peer, 5)
world.recv(source=peer, tag=5)
sent.wait()

world.Send(out, MPI.PROC_NULL)
unwanted = world.Irecv(into, peer, 6)
unwanted.Cancel()
unwanted.Wait()

world.Bcast(out, root=1)
world.Iallreduce(out, into).Wait()
