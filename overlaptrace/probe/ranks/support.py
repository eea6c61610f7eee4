"""Does an operation give the right answer on a kind of memory?

A cell communicates through its own operation and no other, so that one broken call spoils one cell.
Each function returns the buffer that received and what it should hold, or None if this rank gets nothing.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from mpi4py import MPI

from . import catalog, memory
from .channel import WrongData

# Doubles in a block. MPIs take one path for eager messages and another for large ones.
COUNTS = (8, 65536)
MOST_DOUBLES_IN_A_BUFFER = 2**22
PARTITIONS = 4

WORLD = MPI.COMM_WORLD
RANK, SIZE = WORLD.rank, WORLD.size
LEFT, RIGHT = (RANK - 1) % SIZE, (RANK + 1) % SIZE
ROOT = SIZE - 1

Place = Callable[[np.ndarray], Any]
Received = tuple[Any, np.ndarray] | None


def check(operation: str, kind: str) -> None:
    place = functools.partial(memory.place, kind=kind)
    if operation in catalog.POINT_TO_POINT:
        exercise = _point_to_point
    elif operation in catalog.ONE_SIDED:
        exercise = _one_sided
    else:
        exercise = _collective
    # Every rank goes through every size before it complains: its peers may have seen nothing wrong.
    complaints = []
    for count in COUNTS:
        count = min(count, MOST_DOUBLES_IN_A_BUFFER // SIZE // PARTITIONS * PARTITIONS)
        if (received := exercise(operation, count, place)) is None:
            continue
        found, expected = memory.fetch(received[0], kind), received[1]
        if (wrong := np.flatnonzero(found != expected)).size:
            complaints.append(
                f"{wrong.size} of {expected.size} doubles differ; "
                f"element {wrong[0]} is {found[wrong[0]]:g}, not {expected[wrong[0]]:g}"
            )
    if complaints:
        raise WrongData(complaints[0])


def _data(rank: int, count: int) -> np.ndarray:
    """Whole numbers, so that sums are exact in any order."""
    return (np.arange(count) % 1009 + 1.0) + 2000.0 * rank


def _blank(count: int) -> np.ndarray:
    return np.full(count, -1.0)


def _point_to_point(operation: str, count: int, place: Place) -> Received:
    outgoing, incoming = place(_data(RANK, count)), place(_blank(count))
    if operation == "send":
        if RANK == 0:
            WORLD.Send(outgoing, RIGHT)
        WORLD.Recv(incoming, LEFT)
        if RANK != 0:
            WORLD.Send(outgoing, RIGHT)
    elif operation == "sendrecv":
        WORLD.Sendrecv(outgoing, RIGHT, recvbuf=incoming, source=LEFT)
    elif operation == "isend":
        MPI.Request.Waitall([WORLD.Irecv(incoming, LEFT), WORLD.Isend(outgoing, RIGHT)])
    else:
        if operation == "persistent":
            receive, send = WORLD.Recv_init(incoming, LEFT, 0), WORLD.Send_init(outgoing, RIGHT, 0)
        else:
            receive = WORLD.Precv_init(incoming, PARTITIONS, LEFT, 0)
            send = WORLD.Psend_init(outgoing, PARTITIONS, RIGHT, 0)
        MPI.Prequest.Startall([receive, send])
        if operation == "partitioned":
            send.Pready_range(0, PARTITIONS - 1)
        MPI.Request.Waitall([receive, send])
        receive.Free()
        send.Free()
    return incoming, _data(LEFT, count)


def _collective(operation: str, count: int, place: Place) -> Received:
    nonblocking = operation in catalog.NONBLOCKING_COLLECTIVES
    name = operation[1:] if nonblocking else operation
    one_block_each = name in ("scatter", "alltoall", "alltoallv", "reduce_scatter_block")
    sent = count * SIZE if one_block_each else count
    mine = slice(RANK * count, (RANK + 1) * count) if one_block_each else slice(None)

    def part_from(rank: int) -> np.ndarray:
        return _data(0, sent)[mine] + 2000.0 * rank

    if name in ("bcast", "scatter"):
        expected = part_from(ROOT)
    elif name in ("gather", "allgather", "alltoall", "alltoallv"):
        expected = np.concatenate([part_from(rank) for rank in range(SIZE)])
    else:
        expected = functools.reduce(np.add, map(part_from, range(RANK + 1 if name == "scan" else SIZE)))

    outgoing, incoming = place(_data(RANK, sent)), place(_blank(expected.size))
    if name == "bcast":
        incoming = outgoing if RANK == ROOT else incoming
        buffers = [incoming]
    elif name == "alltoallv":
        buffers = [[outgoing, [count] * SIZE], [incoming, [count] * SIZE]]
    else:
        buffers = [outgoing, incoming]
    root = {"root": ROOT} if name in ("bcast", "reduce", "gather", "scatter") else {}
    request = getattr(WORLD, operation.capitalize())(*buffers, **root)
    if nonblocking:
        request.Wait()
    return None if name in ("reduce", "gather") and RANK != ROOT else (incoming, expected)


def _one_sided(operation: str, count: int, place: Place) -> Received:
    exposed = place(_data(RANK, count))
    local = place(_blank(count) if operation == "get" else _data(RANK, count))
    window = MPI.Win.Create(exposed, comm=WORLD)
    window.Fence()
    getattr(window, operation.capitalize())(local, RIGHT)
    window.Fence()
    window.Free()
    if operation == "get":
        return local, _data(RIGHT, count)
    return exposed, _data(LEFT, count) + (_data(RANK, count) if operation == "accumulate" else 0)
