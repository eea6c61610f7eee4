"""Run from benchmarks/, as `python -m recording [PART...]`."""

import argparse

from recording import applications, call_time, footprint, python_time, slow_paths, start_up

PARTS = {
    "calls": call_time.measure,
    "footprint": footprint.measure,
    "python": python_time.measure,
    "applications": applications.measure,
    "slow-paths": slow_paths.measure,
    "start-up": start_up.measure,
}

parser = argparse.ArgumentParser(description="Measures what recording costs.")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
parser.add_argument("--launches", type=int, default=5, help="of each program under each tracer (5)")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"no part is called {', '.join(sorted(unknown))}")
for part in options.parts or PARTS:
    print(f"\n## {part}\n")
    PARTS[part](options.launches)
