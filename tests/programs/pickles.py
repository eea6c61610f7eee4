"""Pickles through mpi4py and by itself, and has objects that call MPI or raise while they are pickled."""

import pickle

from mpi4py import MPI

comm = MPI.COMM_SELF
before = hash(pickle.dumps), repr(pickle.loads)
comm.Barrier()


class Talks:
    def __reduce__(self):
        comm.Barrier()  # inside
        return int, ()


class Refuses:
    def __reduce__(self):
        raise LookupError("refused")


for _ in range(3):
    print(comm.sendrecv({"a": [1, 2]}, 0, source=0))  # through mpi4py
    print(*map(pickle.loads, map(pickle.dumps, [5])))
print(comm.sendrecv(Talks(), 0, source=0))
try:
    comm.send(Refuses(), 0)
except LookupError as error:
    print(error, before == (hash(pickle.dumps), repr(pickle.loads)))
