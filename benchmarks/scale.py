"""How `report` spreads over processes: its time, memory and scratch disk, and that its JSON stays the same.

    python benchmarks/scale.py [real] [large] [wide] [--keep DIR] [--ways "-j 1" "mpiexec -n 2" ...]

real    LAMMPS melt, recorded here on 64 ranks; needs Debian's lammps and lammps-examples
large   generated: 4,096 ranks and 100 million calls; needs 50 GB of disk
wide    generated: 100,000 ranks with few calls each, for what grows with the ranks alone

Every process runs under a cap of 4 GB, as by `ulimit -d`. docs/performance.md has the figures.
"""

import argparse
import contextlib
import hashlib
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from generate import Job, generate
from harness import mpis, print_header, print_row

CAP_BYTES = 4 * 10**9
LONGEST_SECONDS = 3600
MELT = Path("/usr/share/lammps/examples/melt/in.melt")
MELT_RANKS, MELT_STEPS = 64, 2000


class Reading(NamedTuple):
    seconds: float
    cpu_seconds: float  # of all processes
    resident_bytes: int  # the peak of the largest process, with the scratch pages that it had mapped
    scratch_bytes: int  # the peak of all processes together
    output: bytes


def record_melt(folder: Path) -> None:
    with tempfile.NamedTemporaryFile("w") as script:
        script.write(f"{MELT.read_text()}\nrun {MELT_STEPS - 250}\n")
        script.flush()
        # Open MPI's ranks yield the core while they wait, so they may outnumber the cores.
        command = ("lmp", "-in", script.name, "-log", "none")
        mpis.require("debian-openmpi").trace(folder, *command, ranks=MELT_RANKS, timeout=LONGEST_SECONDS)


TRACES: dict[str, Callable[[Path], object]] = {
    "real": record_melt,
    "large": partial(generate, job=Job(ranks=4096, calls=100_000_000)),
    "wide": partial(generate, job=Job(ranks=100_000, calls=10_000_000, ranks_per_host=100)),
}


def made(folder: Path, make: Callable[[Path], object]) -> Path:
    if not folder.exists():
        unfinished = folder.with_suffix(".part")
        shutil.rmtree(unfinished, ignore_errors=True)
        make(unfinished)
        unfinished.rename(folder)
    return folder


def family(process: int) -> Iterator[int]:
    yield process
    with contextlib.suppress(OSError):
        for child in Path(f"/proc/{process}/task/{process}/children").read_text().split():
            yield from family(int(child))


def scratch_bytes(root: int) -> int:
    """Scratch files have no names, so they are found by their descriptors."""
    sizes = {}
    for process in family(root):
        with contextlib.suppress(OSError):
            for descriptor in Path(f"/proc/{process}/fd").iterdir():
                if (status := descriptor.stat()).st_nlink == 0:
                    sizes[status.st_dev, status.st_ino] = status.st_blocks * 512
    return sum(sizes.values())


def measure(way: str, folder: Path) -> Reading:
    report = [sys.executable, "-m", "overlaptrace", "report", str(folder), "--json"]
    *how, count = way.split()
    command = (
        [*report, *how, count] if how == ["-j"] else mpis.require("mpich").command(*report, ranks=int(count))
    )
    cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    with tempfile.NamedTemporaryFile() as output:
        started, scratch = time.perf_counter(), 0
        process = subprocess.Popen(["timeout", str(LONGEST_SECONDS), *command], stdout=output, preexec_fn=cap)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            scratch = max(scratch, scratch_bytes(process.pid))
            time.sleep(min((time.perf_counter() - started) / 100, 1))
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(ended[1])
        if process.returncode:
            sys.exit(f"{' '.join(command)} exited with code {process.returncode}")
        usage = ended[2]
        return Reading(
            seconds,
            usage.ru_utime + usage.ru_stime,
            usage.ru_maxrss << 10,
            scratch,
            Path(output.name).read_bytes(),
        )


def compare(name: str, folder: Path, ways: list[str]) -> bool:
    readings = []
    for way in ways:
        readings.append(reading := measure(way, folder))
        sizes = (f"{size / 1e9:.2f} GB" for size in (reading.resident_bytes, reading.scratch_bytes))
        times = (f"{seconds:.1f} s" for seconds in (reading.seconds, reading.cpu_seconds))
        print_row([name, f"`{way}`", *times, *sizes, hashlib.sha256(reading.output).hexdigest()[:8]])
    found, files = json.loads(readings[0].output), list(folder.glob("*.otr"))
    print(
        f"{name}: {len(found['ranks']):,} ranks, {found['messages']['matched']:,} messages, "
        f"{sum(row['count'] for row in found['calls'].values()):,} calls with each folded poll, "
        f"{len(files):,} files of {sum(path.stat().st_size for path in files) / 1e9:.2f} GB, "
        f"{len(readings[0].output) / 1e6:.1f} MB of JSON",
        file=sys.stderr,
    )
    return len({reading.output for reading in readings}) == 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("traces", nargs="*", metavar="TRACE")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the traces here, and reuse them")
    parser.add_argument("--ways", nargs="+", default=["-j 1", "-j 2", "mpiexec -n 2", "mpiexec -n 4"])
    options = parser.parse_args()
    if unknown := set(options.traces) - TRACES.keys():
        parser.error(f"no trace is called {unknown.pop()}")
    print_header("Trace", "Processes", "Time", "CPU time", "Largest process", "Scratch", "Hash of the JSON")
    with tempfile.TemporaryDirectory() as temporary:
        root = options.keep or Path(temporary)
        same = [
            compare(name, made(root / name, TRACES[name]), options.ways) for name in options.traces or TRACES
        ]
    sys.exit(None if all(same) else "The JSON differs.")


if __name__ == "__main__":
    main()
