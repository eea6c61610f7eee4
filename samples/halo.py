"""The halo reproducer: persistent requests, Start, compute, then a Test loop.

It looks overlapped, since the requests span the compute. Many MPI libraries move no byte until the
Tests: deferred-start, and often blocking-test and serialized-messages too.

    overlaptrace run -- mpiexec -n 2 python halo.py
"""

import argparse
import contextlib
import io
import sys
import time

import numpy as np
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
CELLS = np.linspace(0.0, 1.0, 8192)


def compute(rounds: int) -> None:
    for _ in range(rounds):
        np.sin(CELLS)


def rounds_for(milliseconds: float) -> int:
    """The work is a fixed count of operations: a deadline would absorb whatever the transfer steals."""
    trial, times = 20, []
    for _ in range(5):
        start = time.perf_counter()
        compute(trial)
        times.append(time.perf_counter() - start)
    return round(milliseconds * 1e-3 / WORLD.allreduce(min(times), op=MPI.MIN) * trial)


def exchange(options: argparse.Namespace) -> int:
    """Returns how many received values were wrong."""
    rank, size = WORLD.rank, WORLD.size
    following, previous = (rank + 1) % size, (rank - 1) % size
    sends = not options.one_way or (rank % 2 == 0 and rank + 1 < size)
    receives = not options.one_way or rank % 2 == 1
    outgoing = np.zeros((options.messages if sends else 0, options.bytes // 8))
    incoming = np.zeros((options.messages if receives else 0, options.bytes // 8))
    requests = [WORLD.Recv_init(face, previous, tag) for tag, face in enumerate(incoming)]
    requests += [WORLD.Send_init(face, following, tag) for tag, face in enumerate(outgoing)]
    rounds, wrong = rounds_for(options.work_ms), 0

    def value(sender: int, step: int) -> float:
        return 0.0 if options.same_data else 1.0 + sender + 1000 * step

    incoming.fill(value(previous, -1))  # or the first transfer would pay for the page faults
    for step in range(options.steps):
        outgoing.fill(value(rank, step))
        early = len(incoming) if options.receive_first else 0
        if early:
            MPI.Prequest.Startall(requests[:early])
        if options.receive_first:
            # Unlike a barrier, this lets a receiver leave MPI before its data is on the way.
            ready_to, ready_from = (
                previous if receives else MPI.PROC_NULL,
                following if sends else MPI.PROC_NULL,
            )
            WORLD.Sendrecv(b"", ready_to, options.messages, bytearray(), ready_from, options.messages)
        else:
            WORLD.Barrier()
        if requests[early:]:
            MPI.Prequest.Startall(requests[early:])
        if options.idle:
            time.sleep(options.work_ms * 1e-3)
        else:
            compute(rounds)
        while not MPI.Prequest.Testall(requests):
            pass
        wrong += int(np.count_nonzero(incoming != value(previous, step)))

    for request in requests:
        request.Free()
    return wrong


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--bytes", type=int, default=8 << 20, help="size of each message (8388608)")
    parser.add_argument("--messages", type=int, default=4, help="messages to the next rank in each step (4)")
    parser.add_argument("--steps", type=int, default=20, help="(20)")
    parser.add_argument(
        "--work-ms", type=float, default=30, help="compute between Start and the first Test (30)"
    )
    parser.add_argument("--one-way", action="store_true", help="even ranks send and odd ranks receive")
    parser.add_argument("--same-data", action="store_true", help="send the same values in every step")
    parser.add_argument("--receive-first", action="store_true", help="start the receives before any send")
    parser.add_argument("--idle", action="store_true", help="sleep through the work, as if a GPU did it")
    with contextlib.ExitStack() as quiet:
        if WORLD.rank:
            quiet.enter_context(contextlib.redirect_stdout(io.StringIO()))
            quiet.enter_context(contextlib.redirect_stderr(io.StringIO()))
        options = parser.parse_args()
        if options.bytes < 8 or options.messages < 1 or options.steps < 1:
            parser.error("--bytes must be at least 8, and --messages and --steps at least 1")
    return options


def main() -> int:
    options = parse()
    wrong = WORLD.allreduce(exchange(options))
    if WORLD.rank == 0:
        verdict = "WRONG values" if wrong else "all values correct"
        print(f"halo: {options.steps} steps on {WORLD.size} ranks, {verdict}")
    return int(wrong != 0)


if __name__ == "__main__":
    sys.exit(main())
