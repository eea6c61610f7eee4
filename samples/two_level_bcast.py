"""Broadcast across nodes and then within each, from a root that leads no node.

    mpiexec -n 4 python two_level_bcast.py --variant extra-hop --ranks-per-node 2 --root 3

Variants:
  extra-hop      The root first sends the data to its node's leader: one more message in every step.
  root-in-group  The root takes its leader's place in the cross-node group, and no hop is needed.

Both are blocking, so no finding tells them apart. The message count and the time a step do.
"""

import argparse
import contextlib
import io
import sys
import traceback

import numpy as np
from mpi4py import MPI

WORLD = MPI.COMM_WORLD


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--variant", choices=("extra-hop", "root-in-group"), default="extra-hop")
    parser.add_argument("--ranks-per-node", type=int, help="pretend so; by default the real nodes count")
    parser.add_argument("--root", type=int, default=min(1, WORLD.size - 1))
    parser.add_argument("--count", type=int, default=2**20, help="doubles in the buffer")
    parser.add_argument("--steps", type=int, default=20)
    with contextlib.ExitStack() as quiet:
        if WORLD.rank != 0:
            quiet.enter_context(contextlib.redirect_stdout(io.StringIO()))
            quiet.enter_context(contextlib.redirect_stderr(io.StringIO()))
        arguments = parser.parse_args()
        if not 0 <= arguments.root < WORLD.size:
            parser.error(f"--root must be from 0 to {WORLD.size - 1}")
        numbers = (arguments.count, arguments.steps, arguments.ranks_per_node)
        if any(number is not None and number < 1 for number in numbers):
            parser.error("--count, --steps and --ranks-per-node must be 1 or more")
    return arguments


class TwoLevelBroadcast:
    """One member of each node, its gateway, joins the cross-node group and then serves the node."""

    def __init__(self, variant: str, root: int, ranks_per_node: int | None) -> None:
        self.root = root
        if ranks_per_node:
            self.node = WORLD.Split(WORLD.rank // ranks_per_node, WORLD.rank)
        else:
            self.node = WORLD.Split_type(MPI.COMM_TYPE_SHARED, WORLD.rank)
        neighbours = self.node.allgather(WORLD.rank)
        self.gateway = root if root in neighbours and variant == "root-in-group" else neighbours[0]
        self.gateway_in_node = neighbours.index(self.gateway)
        self.hop = root in neighbours and root != self.gateway
        # The lowest key makes the gateway of the root's node rank 0 of the group.
        colour = 0 if WORLD.rank == self.gateway else MPI.UNDEFINED
        self.across = WORLD.Split(colour, key=0 if root in neighbours else 1)

    def __call__(self, data: np.ndarray) -> None:
        if self.hop and WORLD.rank == self.root:
            WORLD.Send(data, self.gateway)
        if self.hop and WORLD.rank == self.gateway:
            WORLD.Recv(data, self.root)
        if self.across:
            self.across.Bcast(data, 0)
        self.node.Bcast(data, self.gateway_in_node)


def main() -> None:
    arguments = parse_arguments()
    broadcast = TwoLevelBroadcast(arguments.variant, arguments.root, arguments.ranks_per_node)
    data = np.full(arguments.count, -1.0)
    seconds, correct = 0.0, True
    for step in range(arguments.steps):
        expected = np.arange(step, step + arguments.count, dtype=float)
        if WORLD.rank == arguments.root:
            data[:] = expected
        WORLD.Barrier()
        began = MPI.Wtime()
        broadcast(data)
        seconds += (MPI.Wtime() - began) / arguments.steps
        correct &= np.array_equal(data, expected)

    seconds, correct = WORLD.allreduce(seconds, MPI.MAX), WORLD.allreduce(correct, MPI.LAND)
    if WORLD.rank == 0:
        print(
            f"bcast {arguments.variant}: {seconds * 1e3:.2f} ms a step, {'correct' if correct else 'WRONG'}"
        )
    sys.exit(0 if correct else 1)


if __name__ == "__main__":
    try:
        main()
    except Exception:
        # The other ranks would wait for this one for ever.
        traceback.print_exc()
        WORLD.Abort(1)
