"""The halo exchange on a GPU, in CuPy: serialized, overlapped, or cut short by an early sync.

Each step packs its faces, runs an interior kernel and exchanges the faces with persistent requests.
Serialized, it waits for the kernel before its first Test: deferred-start, and with some GPU-aware MPIs
blocking-test and serialized-messages. Faces sent by way of the host add host-staging.

    overlaptrace run -- mpiexec -n 2 python halo_cupy.py --variant serialized --send gpu-aware
"""

import argparse
import contextlib
import io
import sys
import traceback

import numpy as np
from mpi4py import MPI

try:
    import cupy
except ImportError:
    cupy = None

WORLD = MPI.COMM_WORLD
# Few blocks, so that the interior kernel leaves room on the GPU for the others.
BLOCKS, THREADS = 32, 128
KERNELS = """
#define FIRST (blockIdx.x * blockDim.x + threadIdx.x)
#define EACH(i, count) for (long long i = FIRST; i < count; i += gridDim.x * blockDim.x)

extern "C" __global__ void pack(double *faces, long long count, double value) {
    EACH(i, count) faces[i] = value;
}
extern "C" __global__ void interior(float *cells, long long rounds) {
    float x = cells[FIRST];
    for (long long i = 0; i < rounds; i++) x = x * 0.999f + 0.001f;
    cells[FIRST] = x;
}
extern "C" __global__ void unpack(const double *faces, long long count, double expected, int *wrong) {
    EACH(i, count) if (faces[i] != expected) *wrong = 1;
}
"""


class Interior:
    """The interior kernel, on a stream of its own and between two events."""

    def __init__(self) -> None:
        self.kernel = cupy.RawKernel(KERNELS, "interior")
        self.cells = cupy.zeros(BLOCKS * THREADS, np.float32)
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.begun, self.ended = cupy.cuda.Event(), cupy.cuda.Event()

    def launch(self, rounds: int) -> None:
        with self.stream:
            self.begun.record()
            self.kernel((BLOCKS,), (THREADS,), (self.cells, np.int64(rounds)))
            self.ended.record()

    def finish_ms(self) -> float:
        self.ended.synchronize()
        return cupy.cuda.get_elapsed_time(self.begun, self.ended)

    def rounds_for(self, milliseconds: float) -> int:
        """The work is a fixed count of operations. The first trial also compiles, so the second counts."""
        trial = 200_000
        for _ in range(2):
            self.launch(trial)
            took = self.finish_ms()
        return round(milliseconds / WORLD.allreduce(took, op=MPI.MIN) * trial)


def pinned(shape: tuple[int, int]) -> np.ndarray:
    count = shape[0] * shape[1]
    return np.frombuffer(cupy.cuda.alloc_pinned_memory(8 * count), np.float64, count).reshape(shape)


def exchange(options: argparse.Namespace) -> tuple[bool, float]:
    """Returns whether any received value was wrong, and the interior kernels' time in milliseconds."""
    rank, size, runtime = WORLD.rank, WORLD.size, cupy.cuda.runtime
    cupy.cuda.Device(WORLD.Split_type(MPI.COMM_TYPE_SHARED).rank % runtime.getDeviceCount()).use()
    following, previous = (rank + 1) % size, (rank - 1) % size
    shape, staged = (options.messages, options.bytes // 8), options.send == "host-staged"
    outgoing, incoming, wrong = cupy.zeros(shape), cupy.zeros(shape), cupy.zeros(1, np.int32)
    sent, received = (pinned(shape), pinned(shape)) if staged else (outgoing, incoming)
    pack, unpack = (cupy.RawKernel(KERNELS, name) for name in ("pack", "unpack"))
    halo, work, count = cupy.cuda.Stream(non_blocking=True), Interior(), np.int64(outgoing.size)
    runtime.deviceSynchronize()
    rounds, interior_ms = work.rounds_for(options.work_ms), 0.0
    requests = [WORLD.Recv_init(received[tag], previous, tag) for tag in range(options.messages)]
    requests += [WORLD.Send_init(sent[tag], following, tag) for tag in range(options.messages)]

    def copy(target: int, source: int, kind: int) -> None:
        runtime.memcpyAsync(target, source, outgoing.nbytes, kind, halo.ptr)

    for step in range(options.steps):
        WORLD.Barrier()
        with halo:
            pack((BLOCKS,), (THREADS,), (outgoing, count, np.float64(1 + rank + 1000 * step)))
        if options.variant != "serialized":
            work.launch(rounds)
        if options.variant == "early-sync":
            runtime.deviceSynchronize()  # meant for the pack, but it waits for the interior too
        if staged:
            copy(sent.ctypes.data, outgoing.data.ptr, runtime.memcpyDeviceToHost)
        halo.synchronize()

        MPI.Prequest.Startall(requests)
        if options.variant == "serialized":
            work.launch(rounds)
            work.stream.synchronize()
        while not MPI.Prequest.Testall(requests):
            pass

        if staged:
            copy(incoming.data.ptr, received.ctypes.data, runtime.memcpyHostToDevice)
        with halo:
            unpack((BLOCKS,), (THREADS,), (incoming, count, np.float64(1 + previous + 1000 * step), wrong))
        halo.synchronize()
        interior_ms += work.finish_ms()

    for request in requests:
        request.Free()
    return bool(wrong.get()[0]), interior_ms


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--variant",
        choices=["serialized", "overlapped", "early-sync"],
        default="serialized",
        help="(serialized)",
    )
    parser.add_argument(
        "--send",
        choices=["host-staged", "gpu-aware"],
        default="host-staged",
        help="gpu-aware needs an MPI that takes device pointers (host-staged)",
    )
    parser.add_argument("--bytes", type=int, default=8 << 20, help="size of each message (8388608)")
    parser.add_argument("--messages", type=int, default=4, help="messages to the next rank in each step (4)")
    parser.add_argument("--steps", type=int, default=20, help="(20)")
    parser.add_argument("--work-ms", type=float, default=30, help="length of the interior kernel (30)")
    with contextlib.ExitStack() as quiet:
        if WORLD.rank:
            quiet.enter_context(contextlib.redirect_stdout(io.StringIO()))
            quiet.enter_context(contextlib.redirect_stderr(io.StringIO()))
        options = parser.parse_args()
        if options.bytes < 8 or options.messages < 1 or options.steps < 1:
            parser.error("--bytes must be at least 8, and --messages and --steps at least 1")
        if cupy is None:
            parser.error("this sample needs CuPy: pip install cupy-cuda12x, or cupy-cuda13x")
    return options


def main() -> int:
    options = parse()
    try:
        wrong, interior_ms = exchange(options)
    except Exception:  # the other ranks would wait for this one for ever
        traceback.print_exc()
        WORLD.Abort(1)
    wrong = WORLD.allreduce(wrong, op=MPI.LOR)
    if WORLD.rank == 0:
        verdict = "WRONG values" if wrong else "all values correct"
        print(
            f"halo_cupy: {options.steps} steps on {WORLD.size} ranks, {verdict}; "
            f"rank 0's interior took {interior_ms:.3f} ms by CUDA events"
        )
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
