"""Allreduce built from point-to-point messages, by three algorithms.

    mpiexec -n 4 python allreduce.py --variant allgather-fixed

Variants:
  reduce-bcast        A binomial tree up to rank 0, and down again.
  recursive-doubling  Pairs exchange and add, at distances 1, 2, 4 and so on.
  allgather-fixed     Everyone sends to rank 0 first, then to 1, and so on. Faulty: incast.
  allgather-rotated   Everyone sends to rank + 1 first. Mended.

The allgather variants add in rank order, so the sum has the same bits on every rank as a serial loop
gives. The price is a buffer for each peer. Every variant reports its extra memory.
"""

import argparse
import contextlib
import hashlib
import io
import sys
import traceback

import numpy as np
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
RANK, SIZE = WORLD.rank, WORLD.size
VARIANTS = ("reduce-bcast", "recursive-doubling", "allgather-fixed", "allgather-rotated")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--variant", choices=VARIANTS, default="allgather-fixed")
    parser.add_argument("--count", type=int, default=2**19, help="doubles in the buffer")
    parser.add_argument("--steps", type=int, default=20)
    with contextlib.ExitStack() as quiet:
        if RANK != 0:
            quiet.enter_context(contextlib.redirect_stdout(io.StringIO()))
            quiet.enter_context(contextlib.redirect_stderr(io.StringIO()))
        arguments = parser.parse_args()
        if min(arguments.count, arguments.steps) < 1:
            parser.error("--count and --steps must be 1 or more")
    return arguments


def reduce_bcast(mine: np.ndarray, total: np.ndarray, scratch: np.ndarray) -> None:
    total[:] = mine
    # A rank's parent is itself less its lowest set bit; its children are at the bits below that.
    lowest_bit = RANK & -RANK or SIZE
    distances = (1 << bit for bit in range(SIZE.bit_length()))
    children = [RANK + distance for distance in distances if distance < min(lowest_bit, SIZE - RANK)]
    for child in children:
        WORLD.Recv(scratch, child)
        total += scratch
    if RANK != 0:
        WORLD.Send(total, RANK - lowest_bit)
        WORLD.Recv(total, RANK - lowest_bit)
    for child in reversed(children):
        WORLD.Send(total, child)


def recursive_doubling(mine: np.ndarray, total: np.ndarray, scratch: np.ndarray) -> None:
    rounds = SIZE.bit_length() - 1
    paired = 1 << rounds
    # Ranks beyond the last power of two hand their data to a partner, and get the sum back.
    if paired <= RANK:
        WORLD.Send(mine, RANK - paired)
        WORLD.Recv(total, RANK - paired)
        return
    total[:] = mine
    if RANK + paired < SIZE:
        WORLD.Recv(scratch, RANK + paired)
        total += scratch
    for bit in range(rounds):
        partner = RANK ^ (1 << bit)
        WORLD.Sendrecv(total, partner, recvbuf=scratch, source=partner)
        total += scratch
    if RANK + paired < SIZE:
        WORLD.Send(total, RANK + paired)


def allgather_then_add(mine: np.ndarray, total: np.ndarray, scratch: np.ndarray, peers: list[int]) -> None:
    parts = dict(zip(peers, scratch, strict=True))
    receives = [WORLD.Irecv(part, peer) for peer, part in parts.items()]
    for peer in peers:
        WORLD.Send(mine, peer)
    MPI.Request.Waitall(receives)
    total[:] = 0
    for rank in range(SIZE):
        total += parts.get(rank, mine)


def contribution(rank: int, count: int) -> np.ndarray:
    """Fractions, so that the order of the additions shows in the last bits."""
    return np.random.default_rng(rank).random(count) / (rank + 3)


def main() -> None:
    arguments = parse_arguments()
    variant, count = arguments.variant, arguments.count
    in_rank_order = variant.startswith("allgather")
    peers = [(RANK + shift) % SIZE for shift in range(1, SIZE)]
    if variant == "allgather-fixed":
        peers.sort()
    mine, total = contribution(RANK, count), np.zeros(count)
    scratch = np.zeros((len(peers), count) if in_rank_order else count)
    expected = sum(contribution(rank, count) for rank in range(SIZE))

    seconds, correct = 0.0, True
    for _ in range(arguments.steps):
        # A change of sign gives new data without rounding.
        mine *= -1
        expected *= -1
        WORLD.Barrier()
        began = MPI.Wtime()
        if in_rank_order:
            allgather_then_add(mine, total, scratch, peers)
        elif variant == "reduce-bcast":
            reduce_bcast(mine, total, scratch)
        else:
            recursive_doubling(mine, total, scratch)
        seconds += (MPI.Wtime() - began) / arguments.steps
        correct &= bool(np.abs(total - expected).max() <= (0 if in_rank_order else 1e-12))

    same_bits = len(set(WORLD.allgather(hashlib.sha256(total.data).digest()))) == 1
    seconds, correct = WORLD.allreduce(seconds, MPI.MAX), WORLD.allreduce(correct, MPI.LAND) and same_bits
    if RANK == 0:
        bits = "the same bits on all ranks" if same_bits else "bits that differ between ranks"
        print(
            f"allreduce {variant}: {seconds * 1e3:.2f} ms a step, {scratch.nbytes:,} extra bytes a rank, "
            f"{bits}, {'correct' if correct else 'WRONG'}"
        )
    sys.exit(0 if correct else 1)


if __name__ == "__main__":
    try:
        main()
    except Exception:
        # The other ranks would wait for this one for ever.
        traceback.print_exc()
        WORLD.Abort(1)
