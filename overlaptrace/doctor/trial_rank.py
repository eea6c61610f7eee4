"""usage: trial_rank.py LIBRARY... One rank of the trial: it passes a message round a ring.

It needs only the standard library and the first LIBRARY that loads: no compiler, mpi.h or mpi4py.
"""

import ctypes
import os
import sys
from ctypes import byref, c_int, c_void_p

MESSAGE_BYTES = 1 << 16


def say(text: str) -> None:
    os.write(1, f"overlaptrace-trial {text}\n".encode())


def load(candidates: list[str]) -> tuple[str, ctypes.CDLL]:
    errors = []
    for name in candidates:
        try:
            return name, ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
        except OSError as error:
            errors.append(error)
    say(f"no-library {errors[0]}")
    sys.exit(1)


def world_and_byte(name: str, library: ctypes.CDLL) -> tuple[c_void_p, c_void_p]:
    """MPI_COMM_WORLD and MPI_BYTE, in the ABIs that interpose/pmpi/abi.c knows."""
    if os.path.basename(name).startswith("libmpi_abi"):
        return c_void_p(0x101), c_void_p(0x247)
    if hasattr(library, "ompi_mpi_comm_world"):
        return ctypes.cast(library.ompi_mpi_comm_world, c_void_p), ctypes.cast(
            library.ompi_mpi_byte, c_void_p
        )
    if hasattr(library, "MPIR_Dup_fn"):
        return c_void_p(0x44000000), c_void_p(0x4C00010D)
    say(f"unknown-abi {name}")
    sys.exit(1)


def main() -> None:
    name, library = load(sys.argv[1:])
    world, byte = world_and_byte(name, library)
    mpi = ctypes.CDLL(None)  # the global scope, where a linked program finds its functions too
    rank, size, version = c_int(), c_int(), ctypes.create_string_buffer(8192)
    mpi.MPI_Init(None, None)
    mpi.MPI_Comm_rank(world, byref(rank))
    mpi.MPI_Comm_size(world, byref(size))
    mpi.MPI_Get_library_version(version, byref(c_int()))
    data, status = ctypes.create_string_buffer(MESSAGE_BYTES), ctypes.create_string_buffer(64)
    right, left = (rank.value + 1) % size.value, (rank.value - 1) % size.value
    mpi.MPI_Sendrecv_replace(data, MESSAGE_BYTES, byte, right, 0, left, 0, world, status)
    mpi.MPI_Finalize()
    title = " ".join(version.value.decode(errors="replace").split("\n")[0].split(",")[0].split())
    say(f"done {size.value} {title} ({name})")


if __name__ == "__main__":
    main()
