"""The report's estimate of the recorder's cost against the measured one, where recording costs most."""

import re
from statistics import median

from harness import mpis, print_header, print_row

from recording.tracers import HERE, OVERLAPTRACE, build, estimated_ns, require, scratch, warm_memory


def _seconds(mpi: mpis.Mpi, *command: object) -> float:
    return float(re.findall(r"^seconds (\S+)", mpi.run(*command, ranks=1).stdout, re.MULTILINE)[0])


def measure(launches: int) -> None:
    mpi = require("debian-mpich")
    batches = ["env", "OVERLAPTRACE_PLAIN_WRITES=1"]
    slow_disk = [*batches, f"LD_PRELOAD={mpi.build(HERE / 'slow_disk.c', '-shared', '-fPIC')[0]}"]
    paths: dict[str, tuple[str, int, list[str], list[str]]] = {
        "written in batches": ("small", 3_000_000, batches, []),
        "and each write takes 5 ms": ("small", 3_000_000, slow_disk, []),
        "past `--max-size`": ("small", 6_000_000, [], ["--max-size", "16MiB"]),
        "16 KiB receives, watched": ("large", 900_000, [], []),
        "each into a new mapping": ("mappings", 30_000, [], []),
    }
    print_header("Path", "A call, untraced", "Added", "Estimate / measured (range)")
    for name, (loop, calls, before, flags) in paths.items():
        program, bare, added, ratios = [build(mpi, "slow_paths.c"), loop, calls], [], [], []
        for _ in range(launches):
            warm_memory(64 * calls)
            bare.append(_seconds(mpi, *program))
            with scratch() as folder:
                traced = _seconds(mpi, *before, OVERLAPTRACE, "run", "-o", folder, *flags, "--", *program)
                added.append(traced - bare[-1])
                ratios.append(estimated_ns(folder) * 1e-9 / added[-1])
        times = (f"{median(seconds) / calls * 1e9:.0f} ns" for seconds in (bare, added))
        print_row([name, *times, f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"])
