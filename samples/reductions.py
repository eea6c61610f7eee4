"""Ireduce, Iallreduce and Ibcast beside compute, or blocking on a helper thread.

    mpiexec -n 2 python reductions.py --operation iallreduce --variant wait

Variants:
  wait     Post, compute, then Wait. Faulty: deferred-start.
  polling  Post, then a Test after each piece of the compute. Mended.
  thread   The blocking call, such as Allreduce, on a helper thread. Mended.

Polling pays between hosts. The thread needs a spare core, and is the fallback for an MPI whose
nonblocking collectives cannot take GPU buffers.
"""

import argparse
import contextlib
import importlib.util
import io
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
ROOT = WORLD.size - 1


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--variant", choices=("wait", "polling", "thread"), default="wait")
    parser.add_argument("--operation", choices=("ireduce", "iallreduce", "ibcast"), default="iallreduce")
    parser.add_argument("--memory", choices=("host", "gpu-aware", "staged"), default="host")
    parser.add_argument("--count", type=int, default=2**20, help="doubles in the buffer")
    parser.add_argument("--work", type=int, default=200, help="pieces of compute in a step")
    parser.add_argument("--steps", type=int, default=20)
    with contextlib.ExitStack() as quiet:
        if WORLD.rank != 0:
            quiet.enter_context(contextlib.redirect_stdout(io.StringIO()))
            quiet.enter_context(contextlib.redirect_stderr(io.StringIO()))
        arguments = parser.parse_args()
        if min(arguments.count, arguments.work, arguments.steps) < 1:
            parser.error("--count, --work and --steps must be 1 or more")
        if arguments.variant == "thread" and MPI.Query_thread() < MPI.THREAD_SERIALIZED:
            parser.error("this MPI allows no calls from a helper thread")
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


def collective(name: str, outgoing: Any, incoming: Any) -> Any:
    """Call the blocking or nonblocking collective of this name."""
    call = getattr(WORLD, name.capitalize())
    if name.endswith("bcast"):
        return call(outgoing if WORLD.rank == ROOT else incoming, ROOT)
    if name.endswith("allreduce"):
        return call(outgoing, incoming, MPI.SUM)
    return call(outgoing, incoming, MPI.SUM, ROOT)


def expected_factor(operation: str) -> int | None:
    """Each rank contributes the same data times rank + 1. None if this rank gets no result."""
    if operation == "ibcast":
        return None if WORLD.rank == ROOT else ROOT + 1
    return sum(range(WORLD.size + 1)) if operation == "iallreduce" or WORLD.rank == ROOT else None


def main() -> None:
    arguments = parse_arguments()
    variant, operation, memory = arguments.variant, arguments.operation, arguments.memory
    xp = array_module(memory)
    # Whole numbers, so that sums are exact in any order.
    data = xp.arange(arguments.count, dtype=float)
    result, angles = xp.zeros(arguments.count), xp.arange(8192, dtype=float)
    incoming = np.zeros(arguments.count) if memory == "staged" else result
    factor, correct = expected_factor(operation), True
    # A new thread starts on GPU 0, whichever the rank has chosen.
    helper = ThreadPoolExecutor(1, initializer=None if xp is np else xp.cuda.Device().use)

    WORLD.Barrier()
    began = MPI.Wtime()
    for _ in range(arguments.steps):
        data += 1
        outgoing = data * (WORLD.rank + 1)
        if memory == "staged":
            outgoing = outgoing.get()
        elif memory == "gpu-aware":
            # MPI knows nothing of streams, so the data must be finished first.
            xp.cuda.get_current_stream().synchronize()

        if variant == "thread":
            future = helper.submit(collective, operation.removeprefix("i"), outgoing, incoming)
        else:
            request = collective(operation, outgoing, incoming)
        for _ in range(arguments.work):
            xp.sin(angles)
            if variant == "polling" and request:
                request.Test()
        if variant == "thread":
            future.result()
        else:
            request.Wait()

        if factor is not None:
            if memory == "staged":
                result.set(incoming)
            correct &= bool((result == data * factor).all())
    seconds = (MPI.Wtime() - began) / arguments.steps

    helper.shutdown()
    correct = WORLD.allreduce(correct, MPI.LAND)
    if WORLD.rank == 0:
        print(f"{operation} {variant}: {seconds * 1e3:.2f} ms a step, {'correct' if correct else 'WRONG'}")
    sys.exit(0 if correct else 1)


if __name__ == "__main__":
    try:
        main()
    except Exception:
        # The other ranks would wait for this one for ever.
        traceback.print_exc()
        WORLD.Abort(1)
