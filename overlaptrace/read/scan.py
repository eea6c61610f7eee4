"""The first phase: scans a group of ranks into tables that can be laid end to end with other groups'."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from overlaptrace.arrays.columns import Columns, concatenate, from_rows
from overlaptrace.read.communicators import Directory
from overlaptrace.read.definitions import SiteDefinition
from overlaptrace.read.files import Process
from overlaptrace.read.gpu import DecodedGpu, decode_gpu
from overlaptrace.read.rank import ScannedRank, fates, scan_rank
from overlaptrace.read.spool import Stream
from overlaptrace.trace import NONE, LeftOut


@dataclass(frozen=True)
class ScanTask:
    processes: list[Process]
    world_sizes: dict[int, int]
    dropped_ns: tuple[int, int] | None
    block_records: int


@dataclass
class Scan:
    """Times are on each host's own clock. Rows of other tables are counted within their rank."""

    directory: Directory
    sites: dict[SiteDefinition, int] = field(default_factory=dict)
    streams: list[Stream] = field(default_factory=list)  # of the lanes
    facts: dict[str, str] = field(default_factory=dict)  # of the first rank
    gaps: list[str] = field(default_factory=list)
    fates: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    left_out: list[LeftOut] = field(default_factory=list)
    lane_of_thread: dict[tuple[int, int], int] = field(default_factory=dict)  # by rank and kernel's number
    # ranks, lanes, lane_sites, views, anchors, blocks and block_links, and those of ScannedRank.tables.
    tables: dict[str, Columns] = field(default_factory=dict)


def _number(text: str | None) -> int:
    return int(text[:18]) if text and text[:18].isdecimal() else NONE


def _hexadecimal(text: str) -> str:
    return text if re.fullmatch("[0-9a-f]{1,256}", text) else ""


def _rank_row(rank: ScannedRank, gpu: DecodedGpu, views: int) -> dict[str, Any]:
    head, facts = rank.process.main, rank.facts
    starved = [_number(facts.get(f"starved_at_{moment}")) for moment in ("start", "end")]
    return {
        "rank": rank.process.rank,
        "world": rank.process.world,
        "host": head.host,
        "pid": head.pid,
        "ended": rank.ended,
        "running": rank.running,
        "recording_stopped": bool(head.stop_reason),
        "start_ns": rank.start_ns,
        "end_ns": rank.end_ns,
        "starved_ns": NONE if NONE in starved else max(starved[1] - starved[0], 0),
        "overhead_ns": _number(facts.get("overhead_ns")),
        "mpi": " ".join(facts.get("mpi", "").split()),
        "rdma": (has_rdma := facts.get("rdma") == "1"),
        "interface_megabits": _number(facts.get("rdma_megabits" if has_rdma else "interface_megabits")),
        "round_trip_ns": max(min(_number(facts.get("round_trip_us")), 2**32) * 1000, NONE),
        **{name: _hexadecimal(facts.get(name, "")) for name in ("cpus", "host_cpus", "machine")},
        "threads": rank.thread_recording,
        "gpu": gpu.state,
        "gpu_problem": gpu.problem,
        # The rest are not in Trace.ranks. A GPU can be at work before MPI starts.
        "first_ns": min([rank.first_ns, *(int(t["start_ns"].min()) for t in gpu.tables.values() if len(t))]),
        "last_ns": rank.last_ns,
        "clock_domain": str(head.clock_domain),
        "ends_open": any(thread.ends_open for thread in rank.picks.threads),
        "watch_thinned": "watch_thinned" in facts,
        "experiment_limit": facts.get("experiment_limit", ""),
        "ns_per_tick": rank.picks.ns_per_tick,
        "lanes": len(rank.picks.threads),
        "anchors": len(rank.picks.anchors["tick"]),
        "views": views,
        **dict(zip(("gap_start_ns", "gap_end_ns", "own_start_ns", "own_end_ns"), rank.stretch, strict=True)),
    }


def _blocks(rank: ScannedRank) -> Columns:
    """Of all its lanes. Each lane's are in order of time."""
    parts = []
    for thread in rank.picks.threads:
        blocks, tick = thread.blocks, np.maximum.accumulate(thread.blocks["tick"])
        parts.append(
            {
                "records": np.diff(blocks["row"], append=thread.rows).astype(np.int32),
                "operations": np.diff(blocks["operation"], append=thread.operations).astype(np.int32),
                "start_ns": rank.picks.nanoseconds(tick),
                "anchor": np.searchsorted(rank.picks.anchors["tick"], tick).astype(np.int32),
            }
        )
    return concatenate(parts)


def _block_links(rank: ScannedRank) -> Columns:
    """Pairs of blocks that hold the two ends of an operation, or a receive and a landing."""
    threads, pairs = rank.picks.threads, [np.zeros((2, 0), np.int64)]
    firsts = np.cumsum([0, *(len(thread.blocks["row"]) for thread in threads)]).tolist()
    for first, thread in zip(firsts, threads, strict=False):
        links = thread.links
        for other_first, other in zip(firsts, threads if len(links["row"]) else (), strict=False):
            target = other.rows_of_slots(links["slot"])
            named = (links["thread"] == other.header.thread) & (target != NONE)
            one = np.searchsorted(thread.blocks["row"], links["row"][named], "right") - 1
            another = np.searchsorted(other.blocks["row"], target[named], "right") - 1
            distinct = np.unique((one + first << 32 | another + other_first)[another != NONE])
            pairs.append(np.array([distinct >> 32, distinct & 0xFFFFFFFF]))
    return dict(zip(("one", "other"), np.hstack(pairs), strict=True))


def _lane_rows(rank: ScannedRank) -> list[dict[str, Any]]:
    return [
        {
            "rank": rank.process.rank,
            "thread": thread.header.thread,
            "thread_role": thread.header.thread_role,
            "length": thread.rows,
            "first_row": int(thread.blocks["row"][0]) if len(thread.blocks["row"]) else thread.rows,
            "blocks": len(thread.blocks["row"]),
            "sites": len(thread.definitions.sites),
            "dropped": thread.source.dropped,
        }
        for thread in rank.picks.threads
    ]


def _add(scan: Scan, rank: ScannedRank, parts: dict[str, list[Any]]) -> None:
    number, threads, gpu = rank.process.rank, rank.picks.threads, decode_gpu(rank)
    bodies = {key: body for thread in threads for key, body in thread.definitions.communicators.items()}
    views = scan.directory.views(rank.process, bodies)
    scan.gaps += rank.gaps + gpu.gaps
    if len(views) < len(bodies):
        scan.gaps.append(f"{rank.process.main.path} has a communicator whose definition is damaged or lost.")
    for fate in fates(rank):
        scan.fates[fate].append(number)
    scan.facts = scan.facts or rank.facts
    scan.left_out += [rank.left_out] if rank.left_out else []
    scan.lane_of_thread |= {
        (number, thread): lane for thread, lane in rank.lane_of_thread.items() if gpu.tables
    }
    for thread in threads:
        stream = thread.source.stream
        scan.streams.append(stream if rank.running else tuple(part._replace(copy=None) for part in stream))
        parts["lane_sites"] += [
            scan.sites.setdefault(site, len(scan.sites)) for site in thread.definitions.sites
        ]
    parts["ranks"].append(_rank_row(rank, gpu, len(views)))
    parts["lanes"] += _lane_rows(rank)
    parts["views"] += [(own, view.number, view.remote) for own, view in views.items()]
    parts["anchors"].append(rank.picks.anchors)
    parts["blocks"].append(_blocks(rank))

    tables = rank.tables | {"block_links": _block_links(rank)}
    tables |= {
        f"gpu_{name}": {key: rows[key].to_numpy() for key in rows} for name, rows in gpu.tables.items()
    }
    if "skipped" in tables:
        scan.directory.translate(views, tables["skipped"])
    if "pings" in tables:
        tables["pings"]["peer"] += rank.process.first_rank_of_world
    for name, rows in tables.items():
        parts[name].append(rows | {"rank": np.full(len(next(iter(rows.values()))), number, np.int32)})


def scan_ranks(task: ScanTask) -> Scan:
    scan, parts = Scan(Directory(task.world_sizes)), defaultdict[str, list[Any]](list)
    for process in task.processes:
        _add(scan, scan_rank(process, task.dropped_ns, task.block_records), parts)
    views = np.array(parts.pop("views"), np.int64).reshape(-1, 3).T
    scan.tables = {
        "ranks": from_rows(parts.pop("ranks")),
        "lanes": from_rows(parts.pop("lanes")),
        "lane_sites": {"site": np.array(parts.pop("lane_sites"), np.int32)},
        "views": dict(zip(("own_number", "number", "group"), views, strict=True)),
    } | {name: concatenate(of_ranks) for name, of_ranks in parts.items()}
    return scan
