"""Whether `tune` finds a setting that gains, and how often it recommends one that cannot. It needs root."""

import json
import tempfile
from collections.abc import Sequence
from typing import Any

from harness import mpis, print_header, print_row
from support.causes import program

TRIES = 20
UNREAD = ("--try", "UNREAD_A=1", "--try", "UNREAD_B=1")


def tune(mpi: mpis.Mpi, arguments: Sequence[str], *options: str) -> dict[str, Any]:
    command = mpi.command(*program(mpi), *arguments)
    with tempfile.TemporaryDirectory() as folder:
        done = mpis.overlaptrace(
            "tune", "--json", *options, "--", *command, env=mpi.env, cwd=folder, timeout=900
        )
    return json.loads(done.stdout)


def main() -> None:
    print_header("Job", "Setting", "Change", "Interval", "Verdict")
    jobs = {
        "large_exchange, two hosts at 1 Gbit/s": (mpis.two_hosts("1gbit"), ["large_exchange"]),
        "busy_receiver, one host with no core free": (mpis.require("mpich"), ["busy_receiver"]),
    }
    for job, (mpi, arguments) in jobs.items():
        for trial in tune(mpi, arguments)["trials"]:
            change, low, high = (f"{trial[key] or 0:+.0%}" for key in ("change", "change_low", "change_high"))
            settings = " ".join(f"{name}={value}" for name, value in trial["settings"].items())
            print_row([job, f"`{settings}`", change, f"{low} to {high}", trial["verdict"]])
    results = [tune(mpis.require("mpich"), ["rows_both_ways", "fixed", "40"], *UNREAD) for _ in range(TRIES)]
    quiet, trials = sum(own["best"] is None for own in results), sum(len(own["trials"]) for own in results)
    print(
        f"\nWith nothing to gain, {quiet} of {TRIES} tries recommended nothing, with {trials} trials in all."
    )


if __name__ == "__main__":
    main()
