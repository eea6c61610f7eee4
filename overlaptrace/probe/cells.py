"""Run cells in as few jobs as possible, and pin each crash or hang on the cell that caused it."""

import re
import shlex
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from overlaptrace.errors import LaunchError
from overlaptrace.probe.job import Cell, Job, Launch
from overlaptrace.units import format_bytes

_WORST_FIRST = ("error", "wrong", "unavailable", "ok")
_FINALIZE_SECONDS = 5.0
_SIGNAL_IN_OUTPUT = re.compile(r"signal:? (\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Outcome:
    result: str
    detail: str = ""
    data: dict[int, Any] = field(default_factory=dict)  # by rank, from those that have some
    trace: Path | None = None  # of the job that it finished in


@dataclass(frozen=True)
class _Attempt:
    finished: list[Outcome]
    death: Outcome | None = None
    # The cells after the finished ones that some rank may have entered.
    suspects: int = 0


def name_of(cell: Cell) -> str:
    words = [cell.get("scope"), cell.get("operation", cell["kind"])]
    if "memory" in cell:
        words.append(f"on {cell['memory']} memory")
    if "bytes" in cell and cell["kind"] != "eager":
        words.append(f"of {format_bytes(cell['bytes'])}")
    return " ".join(filter(None, words))


def run_cells(
    launch: Launch, cells: Sequence[Cell], notes: list[str], on_cell: Callable[[Cell], None]
) -> list[Outcome]:
    """An outcome for every cell. `on_cell` is called once as each is settled.

    Ranks run ahead of each other, a dying job loses its last output, and one cell can damage the next.
    So a death counts against a cell only when that cell had the job to itself.
    """
    outcomes: list[Outcome] = []
    suspects = 0
    unexplained = None
    while len(outcomes) < len(cells):
        left = cells[len(outcomes) :]
        batch = left[:1] if suspects else left
        attempt = _attempt(launch, batch, on_cell)
        outcomes += attempt.finished
        if attempt.death is None:
            suspects = max(suspects - 1, 0)
            if unexplained and not suspects:
                notes.append(unexplained)
                unexplained = None
        elif len(batch) == 1:
            outcomes.append(attempt.death)
            on_cell(batch[0])
            # Failures come in runs, as on GPU memory under an MPI that cannot read it.
            suspects, unexplained = 1, None
        else:
            suspects = attempt.suspects
            unexplained = (
                f"A job failed ({attempt.death.result}: {attempt.death.detail}) at or just after "
                f"{name_of(cells[len(outcomes)])}. It did not recur with each cell in a job of its own."
            )
    return outcomes


def _attempt(launch: Launch, cells: Sequence[Cell], on_cell: Callable[[Cell], None]) -> _Attempt:
    finished: list[Outcome] = []
    reports: list[dict[int, dict[str, Any]]] = [{} for _ in cells]
    size, furthest, death = 0, 0, None
    with Job(launch, cells) as job:
        for event in job.events():
            if event["event"] == "started":
                size = event["size"]
            if event["event"] != "outcome":
                continue
            furthest = max(furthest, event["cell"] + 1)
            if event["result"] == "error":
                death = Outcome("error", f"rank {event['rank']}: {event['detail']}")
                break
            reports[event["cell"]][event["rank"]] = event
            while len(finished) < len(cells) and len(reports[len(finished)]) == size:
                on_cell(cells[len(finished)])
                finished.append(_combine(reports[len(finished)], job.trace))
            if len(finished) == len(cells):
                job.wait(_FINALIZE_SECONDS)
                return _Attempt(finished)
        if not size:
            raise _did_not_start(launch, job)
        death = death or _cause_of_death(launch, job)
    return _Attempt(finished, death, suspects=min(furthest + 1, len(cells)) - len(finished))


def _combine(reports: dict[int, dict[str, Any]], trace: Path | None) -> Outcome:
    rank = min(reports, key=lambda rank: (_WORST_FIRST.index(reports[rank]["result"]), rank))
    result, detail = reports[rank]["result"], reports[rank].get("detail", "")
    data = {rank: report["data"] for rank, report in sorted(reports.items()) if report.get("data")}
    return Outcome(result, f"rank {rank}: {detail}" if result == "wrong" else detail, data, trace)


def _cause_of_death(launch: Launch, job: Job) -> Outcome:
    code = None if job.timed_out else job.wait(_FINALIZE_SECONDS)
    # Some launchers leave the other ranks waiting when one dies, but most at least name the signal.
    numbers = [int(number) for line in job.output for number in _SIGNAL_IN_OUTPUT.findall(line)]
    if code:
        numbers.append(code - 128 if code > 128 else -code)
    faults = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL, signal.SIGFPE)
    if fault := next((fault for fault in faults if fault in numbers), None):
        return Outcome("crash", fault.name)
    if job.timed_out:
        return Outcome("hang", f"no answer in {launch.timeout:g} s")
    last_words = next((line for line in reversed(job.output) if any(c.isalpha() for c in line)), "no output")
    return Outcome("crash", f"exit code {code}: {last_words[:200]}")


def _did_not_start(launch: Launch, job: Job) -> LaunchError:
    command = shlex.join(launch.launcher)
    if job.timed_out:
        cause = f"`{command}` did not start MPI in {launch.start_timeout:g} s"
        remedy = "run inside an allocation, or raise --start-timeout"
    else:
        cause = f"`{command}` ended with exit code {job.wait(_FINALIZE_SECONDS)} before MPI started"
        remedy = (
            f"check that it can run {launch.python} on every host, "
            "or name a Python that has NumPy and an mpi4py for this MPI with --python"
        )
    output = "".join(f"\n  {line[:200]}" for line in list(job.output)[-12:])
    return LaunchError(f"{cause}; {remedy}{output}")
