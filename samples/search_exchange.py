"""Distributed search, which exchanges counts and then structs.

    mpiexec -n 2 python search_exchange.py --variant wait-at-once --structs type

Each rank owns a sorted table of keys. Queries travel to the owner, which adds up the weights of the hits.
A step is an Alltoall of counts, Isend and Irecv of the queries, an in-place Allgather and a Barrier.

Variants:
  wait-at-once  Post the messages, wait for them, then search. Faulty: no-overlap-window.
  overlapped    Search for the rank's own queries first, with a Testall after each block. Mended.

With --memory staged, the copy back to the GPU happens at the wait.
"""

import argparse
import contextlib
import importlib.util
import io
import sys
import traceback
from typing import Any

import numpy as np
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
PEERS = [(WORLD.rank + shift) % WORLD.size for shift in range(1, WORLD.size)]
QUERY = np.dtype([("key", np.int64), ("weight", np.float64)])
KEYS_PER_RANK = 300_000
KEY_SPACING = 3
QUERIES_PER_BLOCK = 4096


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--variant", choices=("wait-at-once", "overlapped"), default="wait-at-once")
    parser.add_argument("--structs", choices=("type", "bytes"), default="type", help="how MPI sees a query")
    parser.add_argument("--memory", choices=("host", "gpu-aware", "staged"), default="host")
    parser.add_argument("--queries", type=int, default=250_000, help="about this many for each owner")
    parser.add_argument("--steps", type=int, default=20)
    with contextlib.ExitStack() as quiet:
        if WORLD.rank != 0:
            quiet.enter_context(contextlib.redirect_stdout(io.StringIO()))
            quiet.enter_context(contextlib.redirect_stderr(io.StringIO()))
        arguments = parser.parse_args()
        if min(arguments.queries, arguments.steps) < 1:
            parser.error("--queries and --steps must be 1 or more")
        if arguments.memory != "host" and not importlib.util.find_spec("cupy"):
            parser.error(f"--memory {arguments.memory} needs CuPy")
    return arguments


def array_module(memory: str) -> Any:
    if memory == "host":
        return np
    import cupy

    node = WORLD.Split_type(MPI.COMM_TYPE_SHARED)
    cupy.cuda.Device(node.rank % cupy.cuda.runtime.getDeviceCount()).use()
    return cupy


class Exchange:
    """Posts messages of queries, and holds their buffers until the wait."""

    def __init__(self, structs: str, memory: str, xp: Any) -> None:
        self.memory, self.xp = memory, xp
        self.datatype = MPI.BYTE
        if structs == "type":
            self.datatype = MPI.Datatype.Create_struct([1, 1], [0, 8], [MPI.INT64_T, MPI.DOUBLE]).Commit()
        self.requests: list[MPI.Request] = []
        self.outgoing: list[Any] = []
        self.incoming: list[Any] = []

    def post(self, batches: list[Any], counts: np.ndarray) -> None:
        staged = self.memory == "staged"
        self.outgoing = [batches[peer].get() if staged else batches[peer] for peer in PEERS]
        self.incoming = [(np if staged else self.xp).empty((counts[peer], 2), np.int64) for peer in PEERS]
        if self.memory == "gpu-aware":
            # MPI knows nothing of streams, so the queries must be finished first.
            self.xp.cuda.get_current_stream().synchronize()
        self.requests = [
            post([buffer, buffer.nbytes // self.datatype.extent, self.datatype], peer)
            for post, buffers in ((WORLD.Irecv, self.incoming), (WORLD.Isend, self.outgoing))
            for peer, buffer in zip(PEERS, buffers, strict=True)
        ]

    def test(self) -> None:
        if any(self.requests):
            MPI.Request.Testall(self.requests)

    def wait(self) -> list[Any]:
        MPI.Request.Waitall(self.requests)
        return [self.xp.asarray(buffer) for buffer in self.incoming]


def make_queries(random: np.random.Generator, owner: int, about: int) -> np.ndarray:
    queries = np.empty(random.integers(about * 9 // 10, about * 11 // 10 + 1), QUERY)
    queries["key"] = owner * KEYS_PER_RANK + np.sort(random.integers(KEYS_PER_RANK, size=queries.size))
    queries["weight"] = random.integers(1, 100, size=queries.size)
    return queries


def weight_of_hits(table: Any, queries: Any, xp: Any) -> Any:
    keys, weights = queries[:, 0], queries.view(np.float64)[:, 1]
    places = xp.minimum(xp.searchsorted(table, keys), table.size - 1)
    return (weights * (table[places] == keys)).sum()


def main() -> None:
    arguments = parse_arguments()
    variant, xp = arguments.variant, array_module(arguments.memory)
    exchange = Exchange(arguments.structs, arguments.memory, xp)
    table = xp.arange(WORLD.rank * KEYS_PER_RANK, (WORLD.rank + 1) * KEYS_PER_RANK, KEY_SPACING)
    random = np.random.default_rng(WORLD.rank)
    queries = [make_queries(random, owner, arguments.queries) for owner in range(WORLD.size)]
    # CuPy has no structured arrays, so a query is held as a row of two words.
    batches = [xp.asarray(batch.view(np.int64).reshape(-1, 2).copy()) for batch in queries]
    hits = [batch["weight"][batch["key"] % KEY_SPACING == 0].sum() for batch in queries]
    first_totals = WORLD.allreduce(np.array(hits))
    block = QUERIES_PER_BLOCK if xp is np else sys.maxsize
    correct = True

    WORLD.Barrier()
    began = MPI.Wtime()
    for step in range(arguments.steps):
        # The weights change sign, so that a step's data differs from the last one's.
        for batch in batches:
            batch.view(np.float64)[:, 1] *= -1
        counts = np.empty(WORLD.size, np.int64)
        WORLD.Alltoall(np.array([len(batch) for batch in batches], np.int64), counts)
        exchange.post(batches, counts)
        if variant == "wait-at-once":
            received = exchange.wait()
        found, own = 0.0, batches[WORLD.rank]
        for first in range(0, len(own), block):
            found += weight_of_hits(table, own[first : first + block], xp)
            exchange.test()
        if variant == "overlapped":
            received = exchange.wait()
        found += sum(weight_of_hits(table, batch, xp) for batch in received)

        totals = np.zeros(WORLD.size)
        totals[WORLD.rank] = float(found)
        WORLD.Allgather(MPI.IN_PLACE, totals)
        correct &= np.array_equal(totals, first_totals * (-1) ** (step + 1))
        WORLD.Barrier()
    seconds = (MPI.Wtime() - began) / arguments.steps

    correct = WORLD.allreduce(correct, MPI.LAND)
    if WORLD.rank == 0:
        print(f"search {variant}: {seconds * 1e3:.2f} ms a step, {'correct' if correct else 'WRONG'}")
    sys.exit(0 if correct else 1)


if __name__ == "__main__":
    try:
        main()
    except Exception:
        # The other ranks would wait for this one for ever.
        traceback.print_exc()
        WORLD.Abort(1)
