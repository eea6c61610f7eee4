"""The timed cells. Each gives the figures of one row of the results, on the observer."""

from __future__ import annotations

import functools
import time
from statistics import median
from typing import Any

from mpi4py import MPI

from . import catalog, links, support, three_run, transfers, verdicts, watch
from .channel import Channel
from .group import OBSERVER, Group, sit_out

BURST_MESSAGES = 4
_REFITS = 2
_MOST_WORK_PER_COMMUNICATION = 4

Cell = dict[str, Any]


def measure(cell: Cell, channel: Channel) -> dict[str, Any] | None:
    members = tuple(cell["members"])
    if cell.get("operation") == "partitioned":
        _set_up_partitioned()
    if MPI.COMM_WORLD.rank not in members:
        sit_out(members[0], channel)
        return None
    group = Group(members, channel)
    try:
        figures = _CELLS[cell["kind"]](group, cell)
    finally:
        group.dismiss()
    return figures if group.rank == OBSERVER else None


@functools.cache
def _set_up_partitioned() -> None:
    """Open MPI duplicates MPI_COMM_WORLD at the first partitioned call, which takes every rank."""
    support.check("partitioned", "host")


def _progress(group: Group, cell: Cell) -> dict[str, Any]:
    operation, size = cell["operation"], cell["bytes"]
    one_host = cell["scope"] == "intra-node"
    transfer = transfers.prepare(group, operation, size)
    timings = three_run.time_alone(transfer, warm_up=3 if one_host else three_run.WARM_UP_STEPS)
    alone, fastest = median(timings), min(timings)
    units = cell["work_units"] or three_run.units_for(group, alone)
    cpu, wall = time.thread_time(), time.perf_counter()
    seconds = three_run.experiment(transfer, alone, units, interleave=one_host)
    for _ in range(0 if cell["work_units"] else _REFITS):
        # The machine's load can change between fitting the work and using it.
        if 1 <= seconds["work"] / seconds["alone"] <= _MOST_WORK_PER_COMMUNICATION:
            break
        alone = seconds["alone"]
        units = three_run.units_for(group, alone)
        seconds = three_run.experiment(transfer, alone, units, interleave=one_host)
    off_core = group.largest(1 - (time.thread_time() - cpu) / (time.perf_counter() - wall))
    steps = single_steps = watch.watch(transfer, alone, pause_for=alone)
    transfer.free()

    together = None
    if operation in catalog.POINT_TO_POINT:
        burst = transfers.prepare(group, operation, size, BURST_MESSAGES)
        three_run.timed_step(burst, lambda: MPI.Request.Waitall(burst.start()))
        steps = watch.watch(
            burst, BURST_MESSAGES * alone, pause_for=BURST_MESSAGES * alone if one_host else 0
        )
        burst.free()
        together = verdicts.vote(map(verdicts.moved_together, steps))
        # Within a host a message is a copy, whose CPU time a busy machine does not stretch.
        one_message = watch.copy_cpu_seconds(size) if one_host else fastest
        blocks = verdicts.vote(verdicts.carried_whole_messages(step, one_message) for step in steps)
    else:
        blocks = verdicts.vote(verdicts.carried_much_of_collective(step, fastest) for step in steps)

    large = size >= verdicts.LARGE_BYTES

    def hidden(run: str) -> float | None:
        return verdicts.hidden(seconds["alone"], seconds["work"], seconds[run]) if large or one_host else None

    return {
        "test_blocks": blocks if large else None,
        "start_transfers": verdicts.vote(
            verdicts.moved_before_test(step, fastest, not one_host) for step in single_steps
        ),
        "messages_together": together,
        "hidden": hidden("both"),
        "hidden_polling": hidden("polled"),
        "landed_before_test": median(step.share_before_test for step in steps),
        "tests": int(median(step.tests for step in steps)),
        "longest_test_seconds": median(step.longest_test_seconds for step in steps),
        "start_seconds": median(step.start_seconds for step in steps),
        "work_units": units,
        "off_core": max(off_core, 0.0),
        **{f"{run}_seconds": value for run, value in seconds.items()},
    }


def _collective(group: Group, cell: Cell) -> dict[str, Any]:
    transfer = transfers.prepare(group, cell["operation"], cell["bytes"])
    return {"seconds": median(three_run.time_alone(transfer, warm_up=2))}


_CELLS = {
    "progress": _progress,
    "collective": _collective,
    "link": lambda group, cell: links.message_times(group, cell["bytes"]),
    "eager": lambda group, cell: {"bytes": links.eager_limit(group, cell["bytes"])},
}
