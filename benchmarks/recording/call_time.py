"""The time added to a call."""

from collections import defaultdict
from statistics import median

import numpy as np
from harness import mpis, print_header, print_row

from recording.tracers import DEBIAN_MPIS, build, estimated_ns, prefix, require, scratch, tracers, warm_memory

LOOPS = {"exchange": "Irecv, Isend, Waitall", "poll": "failed Test", "watched_poll": "failed Test, watched"}
# A round fills 4 MiB of trace, so each pays its share of mapping the file.
ROUNDS, CALLS = 9, 3 * 43_691


def _launch(mpi: mpis.Mpi, tracer: str, loop: str) -> dict[str, float]:
    """Medians over the rounds of one process, in nanoseconds a call."""
    with scratch() as folder:
        program = [build(mpi, "call_cost.c"), loop, ROUNDS, CALLS, folder / "floor"]
        warm_memory(4 * 32 * ROUNDS * CALLS)
        output = mpi.run(*prefix(tracer, mpi, folder / "trace"), *program, ranks=1).stdout
        rounds = [line.split()[1:] for line in output.splitlines() if line.startswith("round ")]
        untraced, floor, traced = np.array(rounds, float).T
        figures = {"untraced": np.median(untraced), "floor": np.median(floor - untraced)}
        figures[tracer] = np.median(traced - untraced)
        figures[f"{tracer} / floor"] = figures[tracer] / figures["floor"]
        if tracer == "overlaptrace":
            figures["estimate"] = estimated_ns(folder / "trace") / (ROUNDS * CALLS) / figures[tracer]
        return figures


def measure(launches: int) -> None:
    names = tracers()
    print_header(
        "Loop", "MPI", "Untraced", "Floor adds", "overlaptrace adds", "Times the floor (range)",
        "EZTrace adds", "Share of EZTrace's", "Estimate / measured",
    )  # fmt: skip
    for loop, label in LOOPS.items():
        for name, (library, _) in DEBIAN_MPIS.items():
            seen = defaultdict(list)
            for _ in range(launches):
                for tracer in names:
                    for key, value in _launch(require(name), tracer, loop).items():
                        seen[key].append(value)
            ratios, peer = seen["overlaptrace / floor"], ["", ""]
            if seen["EZTrace"]:
                shares = np.array(seen["overlaptrace"]) / seen["EZTrace"]
                peer = [f"{median(seen['EZTrace']):.0f} ns", f"{median(shares):.2f}"]
            times = (f"{median(seen[key]):.0f} ns" for key in ("untraced", "floor", "overlaptrace"))
            to_floor = f"{median(ratios):.2f} ({min(ratios):.1f} to {max(ratios):.1f})"
            print_row([label, library, *times, to_floor, *peer, f"{median(seen['estimate']):.2f}"])
