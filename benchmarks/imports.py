"""The time and memory of `overlaptrace import`, on large generated files. docs/import.md has the table."""

import argparse
import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

STEP_US = 100
# About what real training runs have for each kernel.
OPERATORS_A_KERNEL = 4


def _kernel(number: int) -> str:
    return "ncclDevKernel_AllReduce" if number % 50 == 49 else f"void kernel_{number % 50}<float>(float*)"


def _write_array(path: Path, before: str, items: Iterable[str], after: str) -> None:
    with path.open("w") as file:
        file.write(before)
        file.writelines(",\n" * bool(number) + item for number, item in enumerate(items))
        file.write(after)


def pytorch(path: Path, events: int) -> None:
    more = json.dumps({"Input Dims": [[64, 1024], [1024, 4096], []], "Input type": ["float"] * 3})[1:-1]

    def items() -> Iterator[str]:
        for number in range(events // (2 + OPERATORS_A_KERNEL)):
            now, head = 10**6 + number * STEP_US, '{"ph": "X", "pid": 1, "cat": '
            for depth in range(OPERATORS_A_KERNEL):
                times = f'"ts": {now + depth}, "dur": {40 - 2 * depth}'
                yield f'{head}"cpu_op", "name": "aten::op{depth}", "tid": 1, {times}, "args": {{{more}}}}}'
            tie = f'"args": {{"correlation": {number + 1}, "device": 0, "stream": 7, {more}}}}}'
            launch = f'"name": "cudaLaunchKernel", "tid": 1, "ts": {now + 10}, "dur": 5'
            yield f'{head}"cuda_runtime", {launch}, {tie}'
            yield f'{head}"kernel", "name": "{_kernel(number)}", "tid": 7, "ts": {now + 20}, "dur": 70, {tie}'

    _write_array(path, '{"traceEvents": [', items(), "]}")


def rocprof(path: Path, events: int) -> None:
    symbols = [{"kernel_id": number, "formatted_kernel_name": _kernel(number)} for number in range(50)]
    sizes = '"workgroup_size":{"x":256,"y":1,"z":1},"grid_size":{"x":131072,"y":1,"z":1}'
    items = (
        f'{{"size":184,"kind":11,"operation":2,"thread_id":1,"correlation_id":{{"internal":{number}}},'
        f'"start_timestamp":{(now := 10**9 + number * STEP_US * 1000)},"end_timestamp":{now + 70_000},'
        f'"dispatch_info":{{"agent_id":{{"handle":2}},"kernel_id":{number % 50},{sizes}}},'
        '"stream_id":{"handle":1}}'
        for number in range(events)
    )
    before = f'{{"rocprofiler-sdk-tool":[{{"kernel_symbols":{json.dumps(symbols)},"buffer_records":'
    _write_array(path, before + '{"kernel_dispatch":[', items, "]}}]}")


def nsight(path: Path, events: int) -> None:
    """Two ranks, each of which launches a kernel and swaps a message in every step."""
    turns = [(rank, (rank + 1) << 24) for rank in range(2)]

    def steps() -> Iterator[tuple[int, int, int, int]]:
        return (
            (n + 1, n * STEP_US * 1000, rank, owner) for n in range(events // 12) for rank, owner in turns
        )

    tables = {
        "StringIds(id, value)": enumerate(
            ["MPI_Irecv", "MPI_Isend", "MPI_Waitall", "cudaLaunchKernel", "kernel"]
        ),
        "MPI_RANKS(rank, globalTid)": turns,
        "MPI_P2P_EVENTS(start, end, globalTid, textId, commHandle, tag, remoteRank, size, requestHandle)": (
            (now + text, now + text + 1, owner, text, 1, 0, 1 - rank, 4096, text + 1)
            for _, now, rank, owner in steps()
            for text in range(2)
        ),
        "MPI_START_WAIT_EVENTS(start, end, globalTid, textId, requestHandle)": (
            (now + 9000, now + 90_000, owner, 2, request)
            for _, now, _, owner in steps()
            for request in (1, 2)
        ),
        "CUPTI_ACTIVITY_KIND_RUNTIME(start, end, globalTid, correlationId, nameId)": (
            (now + 10, now + 5000, owner, number, 3) for number, now, _, owner in steps()
        ),
        "CUPTI_ACTIVITY_KIND_KERNEL(start, end, globalPid, correlationId, shortName, streamId)": (
            (now + 8000, now + 70_000, owner, number, 4, 7) for number, now, _, owner in steps()
        ),
    }
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        for heading, rows in tables.items():
            database.execute(f"CREATE TABLE {heading}")
            database.executemany(f"INSERT INTO {heading} VALUES (?{', ?' * heading.count(',')})", rows)


def otf2(path: Path, events: int) -> None:
    """Two ranks that take turns to send, as Score-P writes it. A call with a message takes most memory."""
    from otf2 import GroupType, Paradigm, writer

    with writer.open(str(path), timer_resolution=10**6) as archive:
        archive.creator, defined = "Score-P", archive.definitions
        node = defined.system_tree_node("node")
        processes = [defined.location_group(f"MPI Rank {n}", system_tree_parent=node) for n in range(2)]
        threads = [defined.location("Master thread", group=own) for own in processes]
        _, everyone = (
            defined.group(str(kind), group_type=kind, paradigm=Paradigm.MPI, members=threads)
            for kind in (GroupType.COMM_LOCATIONS, GroupType.COMM_GROUP)
        )
        world = defined.comm("MPI_COMM_WORLD", everyone)
        regions = [defined.region(name, paradigm=Paradigm.MPI) for name in ("MPI_Send", "MPI_Recv")]
        for rank, own in enumerate(map(archive.event_writer_from_location, threads)):
            for step in range(events // 2):
                now, receives = step * STEP_US, (step + rank) % 2
                own.enter(now, regions[receives])
                (own.mpi_recv if receives else own.mpi_send)(now + 5, 1 - rank, world, 0, 4096)
                own.leave(now + 10, regions[receives])


FORMATS = {"pytorch": pytorch, "rocprof": rocprof, "nsight": nsight, "otf2": otf2}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", help=f"of {', '.join(FORMATS)}; default: all")
    parser.add_argument("--events", type=int, default=12_000_000)
    options = parser.parse_args()
    print("| Format | Events | File | Time | Memory |\n|---|---|---|---|---|")
    for name in options.formats or FORMATS:
        with tempfile.TemporaryDirectory() as folder:
            FORMATS[name](path := Path(folder, name), options.events)
            began, command = time.monotonic(), [sys.executable, "-m", "overlaptrace", "import", path]
            child = subprocess.Popen([*command, "-o", Path(folder, "trace")], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                sys.exit(f"the import of {name} failed")
            size = sum(own.stat().st_size for own in (path, *path.glob("**/*.evt")))
            print(
                f"| {name} | {options.events:,} | {size / 1e9:.2f} GB "
                f"| {time.monotonic() - began:.0f} s | {usage.ru_maxrss * 1024 / 1e9:.2f} GB |",
                flush=True,
            )


if __name__ == "__main__":
    main()
