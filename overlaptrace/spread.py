"""Summarises a trace folder block by block, on any number of processes. docs/report.md describes it."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from overlaptrace.analysis import Summary, summarise
from overlaptrace.errors import OverlaptraceError
from overlaptrace.read import load, load_block
from overlaptrace.read.blocks import Weights
from overlaptrace.read.files import Launch, find_launch
from overlaptrace.record.folder import IMPORTED
from overlaptrace.team import Team, machine
from overlaptrace.team.processes import Processes, run_forked
from overlaptrace.team.turns import explained, run_blocks

OnProgress = Callable[[float, str], None]

# Of trace files. The analysis of a block takes about twenty times as much memory.
BLOCK_BYTES = 16 << 20
# A process with more than this parks its blocks in scratch files.
MOST_HELD_BYTES = 32 << 20
# With less than this, a process would take longer to start and to meet the others than it saves.
LEAST_BYTES_OF_A_PROCESS = 8 << 20
MEMORY_OF_A_PROCESS = 1 << 30


@dataclass(frozen=True)
class Plan:
    launch: Launch | None  # None for an imported trace, which is one file and so one block
    blocks: list[range]
    first_blocks: list[int]  # of each process, and then their number
    parks: list[bool]  # for each process


def _local_count(total_bytes: int) -> int:
    by_memory = machine.usable_memory_bytes() // MEMORY_OF_A_PROCESS
    return max(min(machine.usable_cores(), total_bytes // LEAST_BYTES_OF_A_PROCESS, by_memory), 1)


def plan(folder: Path, count: int | None, block_bytes: int = BLOCK_BYTES) -> Plan:
    """For at most `count` processes, or as many as suit this machine."""
    if (folder / IMPORTED).is_file():
        return Plan(None, [range(0)], [0, 1], [False])
    launch = find_launch(folder)
    weights = Weights(launch, folder)
    count = count or _local_count(weights.total_bytes)
    blocks = weights.cut(count * max(math.ceil(weights.total_bytes / count / block_bytes), 1))
    count = min(count, len(blocks))
    firsts = [len(blocks) * process // count for process in range(count + 1)]
    parks = [
        end - first > 1
        and weights.bytes_of(range(blocks[first].start, blocks[end - 1].stop)) > MOST_HELD_BYTES
        for first, end in itertools.pairwise(firsts)
    ]
    return Plan(launch, blocks, firsts, parks)


def carry_out(planned: Plan, folder: Path, processes: Processes, on_progress: OnProgress) -> Summary | None:
    """The summary on the first process. Processes beyond those of the plan only keep step."""

    def work(team: Team) -> Summary:
        if planned.launch is None:
            return summarise(load(folder), team)
        return summarise(load_block(team, planned.launch, planned.blocks[team.index], folder), team)

    firsts = planned.first_blocks + [len(planned.blocks)] * (processes.count - len(planned.parks))
    parks = processes.index < len(planned.parks) and planned.parks[processes.index]
    return run_blocks(work, firsts, processes, parks, None if processes.index else on_progress)


def summarise_here(folder: Path, count: int | None, on_progress: OnProgress) -> Summary | None:
    """On this machine's cores. It forks, so call it before starting any thread."""
    planned = plan(folder, count)
    return run_forked(
        len(planned.parks), lambda processes: carry_out(planned, folder, processes, on_progress)
    )


def summarise_together(folder: Path, processes: Processes, on_progress: OnProgress) -> Summary | None:
    """On processes that are already running. Only the first one lists the folder."""
    planned: Plan | OverlaptraceError | None = None
    if processes.index == 0:
        try:
            planned = plan(folder, processes.count)
        except Exception as error:
            planned = explained(error)
    planned = processes.broadcast(planned)
    if isinstance(planned, OverlaptraceError):
        raise planned
    assert planned
    return carry_out(planned, folder, processes, on_progress)
