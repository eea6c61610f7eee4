"""3-D halo exchange with a 7-point stencil and derived-type faces, five ways.

    mpiexec -n 2 python halo3d.py --variant persistent

Variants:
  chain             Blocking Sendrecv, face by face, then all the compute. Faulty: no-overlap-window.
  post-wait         Irecv and Isend, the interior, then Waitall. Faulty: deferred-start.
  persistent        Startall, the interior, then a Testall loop. Faulty: deferred-start.
  test-after-start  The same, with one Testall straight after Startall. Faulty: stalled-transfer.
  polling           Startall, then a Testall after each block of the interior. Mended.

Judge the last two between hosts, with --shape 16 1024 1024. Within a host, the rank's own core does
the copy whenever it is called.
The field is a sine mode, whose decay is known exactly.
"""

import argparse
import contextlib
import importlib.util
import io
import sys
import traceback
from collections.abc import Iterator
from typing import Any

import numpy as np
from mpi4py import MPI

VARIANTS = ("chain", "post-wait", "persistent", "test-after-start", "polling")
POINTS_PER_BLOCK = 16384

Box = tuple[slice, ...]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--variant", choices=VARIANTS, default="persistent")
    parser.add_argument("--memory", choices=("host", "gpu-aware", "staged"), default="host")
    parser.add_argument("--shape", type=int, nargs=3, default=(8, 512, 512), help="points on each rank")
    parser.add_argument("--steps", type=int, default=20)
    with contextlib.ExitStack() as quiet:
        if MPI.COMM_WORLD.rank != 0:
            quiet.enter_context(contextlib.redirect_stdout(io.StringIO()))
            quiet.enter_context(contextlib.redirect_stderr(io.StringIO()))
        arguments = parser.parse_args()
        if min(arguments.shape) < 3 or arguments.steps < 1:
            parser.error("--shape needs 3 or more points each way, and --steps 1 or more")
        if arguments.memory != "host" and not importlib.util.find_spec("cupy"):
            parser.error(f"--memory {arguments.memory} needs CuPy")
    return arguments


def array_module(memory: str) -> Any:
    if memory == "host":
        return np
    import cupy

    node = MPI.COMM_WORLD.Split_type(MPI.COMM_TYPE_SHARED)
    cupy.cuda.Device(node.rank % cupy.cuda.runtime.getDeviceCount()).use()
    return cupy


def replaced(box: Box, axis: int, start: int, stop: int) -> Box:
    return (*box[:axis], slice(start, stop), *box[axis + 1 :])


class Halo:
    """The messages that fill one field's ghost cells."""

    def __init__(self, grid: MPI.Cartcomm, field: Any, memory: str, xp: Any) -> None:
        self.grid, self.field, self.memory, self.xp = grid, field, memory, xp
        # Only the faces of the host's copy are ever touched.
        self.buffer = np.empty(field.shape) if memory == "staged" else field
        owned = tuple(slice(1, length - 1) for length in field.shape)
        self.faces, self.ghosts, self.sends, self.receives = [], [], [], []
        for axis, length in enumerate(field.shape):
            for direction, face_at, ghost_at in ((1, length - 2, 0), (-1, 1, length - 1)):
                source, target = grid.Shift(axis, direction)
                face = replaced(owned, axis, face_at, face_at + 1)
                ghost = replaced(owned, axis, ghost_at, ghost_at + 1)
                tag = len(self.sends)
                self.sends.append((self.described(face), target, tag))
                self.receives.append((self.described(ghost), source, tag))
                self.faces += [face] if target != MPI.PROC_NULL else []
                self.ghosts += [ghost] if source != MPI.PROC_NULL else []
        self.persistent: list[MPI.Prequest] = []

    def described(self, box: Box) -> list[Any]:
        sizes, starts = [side.stop - side.start for side in box], [side.start for side in box]
        return [self.buffer, 1, MPI.DOUBLE.Create_subarray(self.field.shape, sizes, starts).Commit()]

    def requests(self, receive: Any, send: Any) -> list[Any]:
        posts = [(receive, message) for message in self.receives] + [
            (send, message) for message in self.sends
        ]
        return [post(*message) for post, message in posts if message[1] != MPI.PROC_NULL]

    def start(self, variant: str) -> list[Any]:
        if self.memory == "staged":
            for face in self.faces:
                self.buffer[face] = self.field[face].get()
        elif self.memory == "gpu-aware":
            # MPI knows nothing of streams, so the faces must be finished first.
            self.xp.cuda.get_current_stream().synchronize()
        if variant == "chain":
            for send, receive in zip(self.sends, self.receives, strict=True):
                self.grid.Sendrecv(*send, *receive)
            return []
        if variant == "post-wait":
            return self.requests(self.grid.Irecv, self.grid.Isend)
        self.persistent = self.persistent or self.requests(self.grid.Recv_init, self.grid.Send_init)
        MPI.Prequest.Startall(self.persistent)
        if variant == "test-after-start":
            MPI.Request.Testall(self.persistent)
        return self.persistent

    def finish(self, variant: str, requests: list[Any]) -> None:
        if variant == "post-wait":
            MPI.Request.Waitall(requests)
        elif requests:
            while not MPI.Request.Testall(requests):
                pass
        if self.memory == "staged":
            for ghost in self.ghosts:
                self.field[ghost] = self.xp.asarray(self.buffer[ghost])


def relax(old: Any, new: Any, box: Box) -> None:
    neighbours = [
        old[replaced(box, axis, side.start + shift, side.stop + shift)]
        for axis, side in enumerate(box)
        for shift in (-1, 1)
    ]
    new[box] = sum(neighbours[1:], neighbours[0]) / 6


def interior(shape: list[int], whole: bool) -> Iterator[Box]:
    """The points that need no ghost cell: whole for a GPU, in blocks that fit the cache for a CPU."""
    box = tuple(slice(2, length) for length in shape)
    if whole:
        yield box
        return
    rows = max(POINTS_PER_BLOCK // shape[2], 1)
    for plane in range(2, shape[0]):
        for row in range(2, shape[1], rows):
            yield slice(plane, plane + 1), slice(row, min(row + rows, shape[1])), box[2]


def rim(shape: list[int]) -> Iterator[Box]:
    owned = tuple(slice(1, length + 1) for length in shape)
    for axis, length in enumerate(shape):
        yield replaced(owned, axis, 1, 2)
        yield replaced(owned, axis, length, length + 1)


def sine_mode(grid: MPI.Cartcomm, shape: list[int]) -> tuple[np.ndarray, float]:
    """This rank's part of a mode that is zero on the walls, and the factor that one step scales it by."""
    angles = [2 * np.pi / (length * ranks + 1) for length, ranks in zip(shape, grid.dims, strict=True)]
    x, y, z = (
        np.sin(angle * (place * length + np.arange(1, length + 1)))
        for angle, place, length in zip(angles, grid.coords, shape, strict=True)
    )
    return x[:, None, None] * (y[:, None] * z), float(np.mean(np.cos(angles)))


def main() -> None:
    arguments = parse_arguments()
    variant, shape, xp = arguments.variant, arguments.shape, array_module(arguments.memory)
    grid = MPI.COMM_WORLD.Create_cart(MPI.Compute_dims(MPI.COMM_WORLD.size, 3))
    mode, decay = sine_mode(grid, shape)
    old, new = (Halo(grid, xp.asarray(np.pad(mode, 1)), arguments.memory, xp) for _ in range(2))

    grid.Barrier()
    began = MPI.Wtime()
    for _ in range(arguments.steps):
        requests = old.start(variant)
        for block in interior(shape, whole=xp is not np):
            relax(old.field, new.field, block)
            if variant == "polling" and requests and MPI.Request.Testall(requests):
                requests = []
        old.finish(variant, requests)
        for side in rim(shape):
            relax(old.field, new.field, side)
        old, new = new, old
    result = old.field if xp is np else old.field.get()
    seconds = (MPI.Wtime() - began) / arguments.steps

    for request in old.persistent + new.persistent:
        request.Free()
    error = np.abs(result[1:-1, 1:-1, 1:-1] - mode * decay**arguments.steps).max()
    correct = grid.allreduce(bool(error < 1e-12), MPI.LAND)
    if grid.rank == 0:
        print(f"halo3d {variant}: {seconds * 1e3:.2f} ms a step, {'correct' if correct else 'WRONG'}")
    sys.exit(0 if correct else 1)


if __name__ == "__main__":
    try:
        main()
    except Exception:
        # The other ranks would wait for this one for ever.
        traceback.print_exc()
        MPI.COMM_WORLD.Abort(1)
