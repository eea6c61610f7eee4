"""The size of the trace, and the memory added to a rank. Neither varies, so each is measured once."""

import re
from dataclasses import dataclass

from harness import mpis, print_header, print_row

from recording.tracers import DEBIAN_MPIS, build, prefix, require, scratch, tracers

# The longer exchange is nearly all that the default --max-size allows.
RUNS = (("exchange", 3_000_000), ("exchange", 30_000_000), ("poll", 10_000_000))
MOST_CALLS_FOR_EZTRACE = 10_000_000


@dataclass(frozen=True)
class Footprint:
    file_bytes: int
    disk_bytes: int
    peak_bytes: int


def _launch(mpi: mpis.Mpi, tracer: str, loop: str, calls: int) -> Footprint:
    with scratch() as folder:
        output = mpi.run(*prefix(tracer, mpi, folder), build(mpi, "footprint.c"), loop, calls, ranks=1).stdout
        files = [path.stat() for path in folder.rglob("*") if path.is_file()]
    (peak_kib,) = re.findall(r"^peak (\d+)", output, re.MULTILINE)
    return Footprint(
        sum(file.st_size for file in files), sum(file.st_blocks * 512 for file in files), int(peak_kib) << 10
    )


def measure(_launches: int) -> None:
    names = tracers()
    print_header("Run", "MPI", "Tracer", "Trace", "Bytes a call", "On disk", "Memory added")
    for loop, calls in RUNS:
        for name, (library, _) in DEBIAN_MPIS.items():
            untraced = _launch(require(name), "untraced", loop, calls)
            for tracer in names if calls <= MOST_CALLS_FOR_EZTRACE else names[:1]:
                traced = _launch(require(name), tracer, loop, calls)
                sizes = (f"{size / calls:.3f}" for size in (traced.file_bytes, traced.disk_bytes))
                memory = f"{(traced.peak_bytes - untraced.peak_bytes) / 1e6:.1f} MB"
                trace = f"{traced.file_bytes / 1e6:.3g} MB"
                print_row([f"{loop}, {calls:,} calls", library, tracer, trace, *sizes, memory])
