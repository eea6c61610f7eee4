"""The timed cells. Each gives the figures of one row of the results, on the receiver."""

from __future__ import annotations

import functools
import time
from typing import Any

from mpi4py import MPI

from . import links, support, three_run, thresholds, traced, transfers
from .channel import Channel
from .group import RECEIVER, Group, sit_out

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
    return figures if group.rank == RECEIVER else None


@functools.cache
def _set_up_partitioned() -> None:
    """Open MPI duplicates MPI_COMM_WORLD at the first partitioned call, which takes every rank."""
    support.check("partitioned", "host")


def _progress(group: Group, cell: Cell) -> dict[str, Any]:
    one_host = cell["scope"] == "intra-node"
    transfer = transfers.prepare(group, cell["operation"], cell["bytes"])
    alone = three_run.time_alone(transfer, warm_up=3 if one_host else thresholds.WARM_UP_STEPS)
    units = cell["work_units"] or three_run.units_for(group, alone)
    cpu, wall = time.thread_time(), time.perf_counter()
    seconds = three_run.experiment(transfer, alone, units, interleave=one_host)
    for _ in range(0 if cell["work_units"] else thresholds.REFITS):
        if 1 <= seconds["work"] / seconds["alone"] <= thresholds.MOST_WORK_PER_COMMUNICATION:
            break
        alone = seconds["alone"]
        units = three_run.units_for(group, alone)
        seconds = three_run.experiment(transfer, alone, units, interleave=one_host)
    off_core = group.largest(1 - (time.thread_time() - cpu) / (time.perf_counter() - wall))
    transfer.free()
    return {
        "work_units": units,
        "off_core": max(off_core, 0.0),
        **{f"{run}_seconds": value for run, value in seconds.items()},
    }


def _collective(group: Group, cell: Cell) -> dict[str, Any]:
    transfer = transfers.prepare(group, cell["operation"], cell["bytes"])
    return {"seconds": three_run.time_alone(transfer, warm_up=2)}


_CELLS = {
    "progress": _progress,
    "traced": traced.run,
    "collective": _collective,
    "link": lambda group, cell: links.message_times(group, cell["bytes"]),
    "eager": lambda group, cell: {"bytes": links.eager_limit(group, cell["bytes"])},
}
