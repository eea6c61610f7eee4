"""The cell that runs under the recorder: Start, stay out of MPI, then Test until done.

It measures nothing. The driver reads what happened from the trace.
"""

from __future__ import annotations

import time
from typing import Any

from . import catalog, three_run, thresholds, transfers
from .group import RECEIVER, Group, steps_within


def run(group: Group, cell: dict[str, Any]) -> None:
    """One series of steps shows what Start does, and another what Test does."""
    operation, size, alone = cell["operation"], cell["bytes"], cell["alone_seconds"]
    _series(transfers.prepare(group, operation, size), cell["start_site"], alone, alone, peers_pause=True)

    is_message = operation in catalog.POINT_TO_POINT
    messages = thresholds.BURST_MESSAGES if is_message else 1
    # Between hosts a long pause would leave the data in the kernel, where one quick Test reads it all.
    awaited = messages * alone if cell["scope"] == "intra-node" else 0
    # Only timing tells of a collective, so the receiver's Tests must not wait for a sleeping peer.
    transfer = transfers.prepare(group, operation, size, messages)
    _series(transfer, cell["test_site"], messages * alone, awaited, peers_pause=is_message)


def _series(transfer: transfers.Transfer, site: str, alone: float, awaited: float, peers_pause: bool) -> None:
    """The transfer takes `alone` seconds, and each pause outlasts `awaited`."""
    receives = transfer.group.rank == RECEIVER
    pause = thresholds.HEAD_START_SECONDS + thresholds.PAUSE_PER_TRANSFER * awaited
    pause = max(pause, thresholds.SHORTEST_PAUSE_SECONDS)
    # The analysis answers for each line that starts requests, so the receiver gets a line of its own.
    call = eval(compile("lambda post: post()", site if receives else "peer", "eval"))
    three_run.step_alone(transfer)
    for _ in range(steps_within(thresholds.TRACED_BUDGET, pause + alone, 3, 9)):
        transfer.renew()
        transfer.group.follow_receiver()
        resume = time.perf_counter() + pause
        if not receives:
            time.sleep(thresholds.HEAD_START_SECONDS)
        requests = transfer.start(call)
        if receives or peers_pause:
            # Sleeping leaves the core to a progress thread, if there is one.
            time.sleep(max(resume - time.perf_counter(), 0))
        while not transfer.test(requests):
            pass
    transfer.free()
