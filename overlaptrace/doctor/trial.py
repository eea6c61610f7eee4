"""A small job, first untraced and then traced, so that a fault of the MPI is not taken for the tracer's."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from overlaptrace.doctor.checks import Check, Outcome, Status, attempt
from overlaptrace.errors import TraceError
from overlaptrace.read import load
from overlaptrace.record.mpi_library import library_beside
from overlaptrace.trace import Trace
from overlaptrace.units import format_ranks

_USUAL_LIBRARIES = (
    "libmpi.so",
    "libmpi.so.12",
    "libmpi.so.40",
    "libmpich.so.12",
    "libmpi_cray.so.12",
    "libmpi_abi.so.1",
    "libmpi_abi.so.0",
)
_NAME_PROGRAM = "Add your program to the command, so that the trial uses its MPI library."


def _said(outcome: Outcome, word: str) -> list[str]:
    return re.findall(rf"overlaptrace-trial {word} (.*)", outcome.output)


def _untraced_check(outcome: Outcome, timeout_seconds: float) -> Check:
    def problem(finding: str, remedy: str, quoted: tuple[str, ...] = ()) -> Check:
        return Check("mpi", Status.PROBLEM, finding, remedy, quoted)

    if errors := _said(outcome, "no-library"):
        return problem(
            f"no MPI library could be loaded: {errors[0]}", f"Load your MPI module. {_NAME_PROGRAM}"
        )
    if names := _said(outcome, "unknown-abi"):
        remedy = "Jobs on it run untraced. Use an MPI with the MPICH, Open MPI or standard ABI."
        return problem(f"{names[0]} is not an MPI that overlaptrace knows", remedy)
    if outcome.code is None:
        remedy = "If it waits in a queue, run this inside an allocation or raise --timeout."
        return problem(f"an untraced job did not end in {timeout_seconds:g} s", remedy, outcome.last_lines)
    done = [line.split(" ", 1) for line in _said(outcome, "done")]
    if outcome.code or not done:
        remedy = f"Mend this first. Each host must see {sys.executable}."
        return problem(
            f"a small job fails even untraced (exit code {outcome.code})", remedy, outcome.last_lines
        )
    size, title = done[0]
    if size == "1" and len(done) > 1:
        remedy = "Use the launcher that came with this library, or srun's --mpi option."
        return problem(f"the launcher does not belong to {title}: each rank is alone in its world", remedy)
    return Check("mpi", Status.OK, title)


def _threads_check(trace: Trace) -> Check:
    if not (unsampled := trace.ranks["rank"][trace.ranks["threads"] != "sampled"].tolist()):
        return Check("threads", Status.OK, "the kernel samples them")
    return Check(
        "threads",
        Status.NOTE,
        f"not sampled on {format_ranks(unsampled)}, so what other threads hide is given as a range",
        "Set kernel.perf_event_paranoid to 2 or less. Under a seccomp filter that allows perf_event_open, "
        "use `run --sampling on`.",
    )


def _traced_checks(outcome: Outcome, folder: Path, ranks: int) -> list[Check]:
    def problem(finding: str, remedy: str) -> list[Check]:
        quoted = tuple(line for line in outcome.last_lines if "overlaptrace-trial" not in line)
        return [Check("trial", Status.PROBLEM, finding, remedy, quoted)]

    if outcome.code != 0:
        remedy = "Each host must see this install. If it does, please report this as a bug."
        return problem("the job works untraced, but not traced", remedy)
    remedy = (
        "Run from a folder that every host can write to, and have the launcher pass on LD_PRELOAD and "
        "OVERLAPTRACE_*. Or put `overlaptrace run` inside the launcher."
    )
    try:
        trace = load(folder)
    except TraceError:
        return problem("the job ran, but left no trace", remedy)
    if trace.gaps:
        return problem(" ".join(trace.gaps[:2]), remedy)
    if len(trace.messages) != ranks:
        return problem(
            f"{len(trace.messages)} of {ranks} messages were matched", "Please report this as a bug."
        )
    hosts = len(set(trace.hosts))
    where = f"{ranks} rank{'s' * (ranks > 1)} on {hosts} host{'s' * (hosts > 1)}"
    return [Check("trial", Status.OK, f"traced {where}, with every message matched"), _threads_check(trace)]


def checks(launcher: tuple[str, ...], library: Path | None, timeout_seconds: float) -> Iterator[Check]:
    library = library or library_beside(launcher)
    candidates = [str(library)] if library else _USUAL_LIBRARIES
    job = [*launcher, sys.executable, "-I", str(Path(__file__).with_name("trial_rank.py")), *candidates]
    untraced = attempt(job, timeout_seconds)
    yield (check := _untraced_check(untraced, timeout_seconds))
    if check.status == Status.PROBLEM:
        return
    # A real trace goes to the working folder, which hosts are likelier to share than /tmp.
    parent = Path.cwd() if os.access(".", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="overlaptrace-doctor-", dir=parent) as folder:
        run = [sys.executable, "-m", "overlaptrace", "run", "--no-report", "-o", folder, "--"]
        traced = attempt([*run, *job], timeout_seconds)
        found = _traced_checks(traced, Path(folder), len(_said(untraced, "done")))
    yield from found
