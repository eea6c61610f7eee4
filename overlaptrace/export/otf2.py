"""An OTF2 archive, for Vampir and other Score-P tools."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from overlaptrace.errors import OverlaptraceError
from overlaptrace.export.cut import Cut
from overlaptrace.trace import NONE, Trace

try:
    import otf2
except ImportError as error:
    raise OverlaptraceError(
        "the OTF2 export needs the otf2 package; install it with: pip install otf2"
    ) from error

_UNDEFINED = 2**32 - 1
# Deeper than any region.
_INNERMOST = 2**20


def write_otf2(trace: Trace, path: str | Path) -> Path:
    """`path` is a folder, or an anchor file NAME.otf2. Returns the anchor file, which readers open."""
    path = Path(path)
    anchor = path if path.suffix == ".otf2" else path / "traces.otf2"
    parts = (anchor.with_suffix(""), anchor.with_suffix(".def"), anchor)
    if taken := next((part for part in parts if part.exists()), None):
        raise OverlaptraceError(
            f"{taken} exists, and the archive needs that name; remove it or choose another"
        )
    anchor.parent.mkdir(parents=True, exist_ok=True)
    # An archive that was cut short reads as a whole one, so it gets its name only when it is done.
    with tempfile.TemporaryDirectory(dir=anchor.parent) as draft:
        with otf2.writer.open(draft, archive_name=anchor.stem, timer_resolution=10**9) as archive:
            archive.creator = "overlaptrace"
            _Archive(archive, Cut(trace).trace).write()
        for part in parts:
            Path(draft, part.name).rename(part)
    return anchor


def _text(text: str) -> str:
    return text.encode(errors="replace").decode().replace("\0", "?")


class _Definitions:
    """Hosts, ranks, lanes, communicators and regions under their OTF2 names."""

    def __init__(self, registry: Any, trace: Trace) -> None:
        self._registry, self._trace = registry, trace
        self._regions: dict[tuple[str, int, str], Any] = {}
        self._communicators: dict[int, tuple[Any, dict[int, int]]] = {}
        self.polls = registry.attribute("polls", "failed polls folded into this call", otf2.Type.UINT64)

        # OTF2 numbers ranks by position, so those that the trace lacks get an empty location too.
        peers = int(trace.operations["peer"].to_numpy().max(initial=NONE))
        count = max(len(trace.hosts), int(trace.ranks["rank"].max()) + 1, peers + 1)
        hosts = dict(enumerate(trace.hosts)) | dict(
            zip(trace.ranks["rank"], trace.ranks["host"], strict=True)
        )
        machine = registry.system_tree_node("machine", class_name="machine")
        self._nodes = [
            registry.system_tree_node(_text(hosts.get(rank) or "unknown"), class_name="node", parent=machine)
            for rank in range(count)
        ]
        self._processes = [
            registry.location_group(f"MPI Rank {rank}", system_tree_parent=node)
            for rank, node in enumerate(self._nodes)
        ]
        self.main_threads = [registry.locations.create("Master thread", group=p) for p in self._processes]
        self.lanes = [self._lane(lane) for lane in trace.lanes.itertuples()]
        self._group("MPI ranks", otf2.GroupType.COMM_LOCATIONS, self.main_threads)

    def _lane(self, lane: Any) -> Any:
        if lane.main:
            return self.main_threads[lane.rank]
        if lane.kind == "thread":
            return self.thread(lane.rank, lane.name)
        device = self._registry.location_group(
            f"GPU {lane.device} of rank {lane.rank}",
            location_group_type=otf2.LocationGroupType.ACCELERATOR,
            system_tree_parent=self._nodes[lane.rank],
            creating_location_group=self._processes[lane.rank],
        )
        kind = otf2.LocationType.ACCELERATOR_STREAM
        return self._registry.locations.create(_text(lane.name), type=kind, group=device)

    def thread(self, rank: int, name: str) -> Any:
        return self._registry.locations.create(_text(name), group=self._processes[rank])

    def _group(self, name: str, kind: Any, members: list[Any]) -> Any:
        return self._registry.groups.create(
            name, group_type=kind, paradigm=otf2.Paradigm.MPI, members=members
        )

    def communicator(self, number: int, peer: int) -> tuple[Any, int]:
        """The communicator and the peer's place in it. All ranks stand in for one that is unknown."""
        if number not in self._communicators:
            name, members = "all ranks", range(len(self.main_threads))
            if number != NONE:
                row = self._trace.communicators.iloc[number]
                name = _text(row["name"]) or f"communicator {number}"
                known = row["members"] is not None and all(rank in members for rank in row["members"])
                members = row["members"] if known else members
            group = self._group(
                name, otf2.GroupType.COMM_GROUP, [self.main_threads[rank] for rank in members]
            )
            places = {int(rank): place for place, rank in enumerate(members)}
            self._communicators[number] = self._registry.comm(name, group=group), places
        communicator, places = self._communicators[number]
        if peer == NONE:
            return communicator, _UNDEFINED
        return (communicator, places[peer]) if peer in places else self.communicator(NONE, peer)

    def region(self, name: str, site: int, paradigm: str) -> Any:
        key = (name, site, paradigm)
        if key not in self._regions:
            source = {}
            if site != NONE and (row := self._trace.sites.iloc[site])["file"]:
                line = int(row["line"])
                source = {
                    "source_file": _text(row["file"]),
                    "begin_line_number": line,
                    "end_line_number": line,
                }
            self._regions[key] = self._registry.regions.create(
                _text(name), paradigm=getattr(otf2.Paradigm, paradigm), **source
            )
        return self._regions[key]


class _Archive:
    def __init__(self, archive: Any, trace: Trace) -> None:
        self._archive, self._trace = archive, trace
        self._definitions = _Definitions(archive.definitions, trace)
        self._posted: dict[int, list[Any]] = {}
        self._completed: dict[int, list[Any]] = {}

    def write(self) -> None:
        trace, definitions = self._trace, self._definitions
        # Readers complain of a location with no event file.
        for location in (*definitions.main_threads, *definitions.lanes):
            self._archive.event_writer_from_location(location)
        # A request's completion means nothing to a reader without its post, which a selection may leave out.
        operations = trace.operations.query(f"state != 'failed' and post_call != {NONE}")
        of_rank = operations.groupby("rank").indices
        for rank, bars in _bars(trace).groupby("rank"):
            self._posted, self._completed = defaultdict(list), defaultdict(list)
            for operation in operations.iloc[of_rank.get(rank, [])].itertuples():
                self._posted[operation.post_call].append(operation)
                self._completed[operation.complete_call].append(operation)
            for _, of_lane in bars.groupby(["lane", "sampled"]):
                first = of_lane.iloc[0]
                location = definitions.lanes[first["lane"]]
                if first["sampled"]:
                    location = definitions.thread(first["rank"], f"Python stack, {location.name}")
                self._write_location(self._archive.event_writer_from_location(location), of_lane)

    def _write_location(self, events: Any, bars: pd.DataFrame) -> None:
        for entering, time, bar in _nested(bars):
            region = self._definitions.region(bar.name, bar.site, bar.paradigm)
            if entering:
                events.enter(time, region, {self._definitions.polls: bar.polls} if bar.polls > 1 else None)
                for operation in self._posted.get(bar.call, ()) if bar.call != NONE else ():
                    self._post(events, time, operation)
            else:
                for operation in self._completed.get(bar.call, ()) if bar.call != NONE else ():
                    self._complete(events, time, operation)
                events.leave(time, region)

    def _envelope(self, operation: Any) -> tuple[int, Any, int, int]:
        communicator, peer = self._definitions.communicator(operation.comm, operation.peer)
        return peer, communicator, _UNDEFINED if operation.tag < 0 else operation.tag, max(operation.bytes, 0)

    def _post(self, events: Any, time: int, operation: Any) -> None:
        blocking = operation.post_call == operation.complete_call
        if operation.kind == "send" and operation.peer != NONE:
            if blocking:
                events.mpi_send(time, *self._envelope(operation))
            else:
                events.mpi_isend(time, *self._envelope(operation), operation.Index)
        elif operation.kind == "receive" and not blocking:
            events.mpi_irecv_request(time, operation.Index)
        elif _collective(operation) is not None:
            if not blocking:
                events.non_blocking_collective_request(time, operation.Index)
            elif operation.state == "complete":
                events.mpi_collective_begin(time)

    def _complete(self, events: Any, time: int, operation: Any) -> None:
        blocking = operation.post_call == operation.complete_call
        message = operation.kind in ("send", "receive")
        if message and operation.state == "cancelled":
            events.mpi_request_cancelled(time, operation.Index)
        elif operation.state != "complete" or (message and operation.peer == NONE):
            return
        elif operation.kind == "send" and not blocking:
            events.mpi_isend_complete(time, operation.Index)
        elif operation.kind == "receive":
            if blocking:
                events.mpi_recv(time, *self._envelope(operation))
            else:
                events.mpi_irecv(time, *self._envelope(operation), operation.Index)
        elif (kind := _collective(operation)) is not None:
            communicator, root = self._definitions.communicator(operation.comm, operation.peer)
            facts = (time, kind, communicator, root, max(operation.bytes, 0), operation.bytes_received)
            if blocking:
                events.mpi_collective_end(*facts)
            else:
                events.non_blocking_collective_complete(*facts, operation.Index)


def _collective(operation: Any) -> Any:
    """OTF2's name for a collective in its blocking, nonblocking or persistent form; None if it has none."""
    if operation.kind != "collective":
        return None
    name = operation.function.upper().removeprefix("MPI_").removesuffix("_INIT").removeprefix("I")
    return getattr(otf2.CollectiveOp, name, None)


def _bars(trace: Trace) -> pd.DataFrame:
    """Calls, regions and GPU work in one table, outer before inner."""
    columns = ["rank", "lane", "start_ns", "end_ns"]
    calls, regions, work = trace.calls, trace.regions, trace.device_work
    plain = {"site": NONE, "call": NONE, "polls": 1}
    sampled = regions["source"] == "sampled"
    parts = (
        regions[[*columns, "name", "depth"]].assign(
            sampled=sampled, paradigm=np.where(sampled, "SAMPLING", "USER"), **plain
        ),
        calls[[*columns, "site"]]
        .assign(end_ns=_untangled_ends(trace), name=calls["function"], call=calls.index, polls=calls["count"])
        .assign(depth=_INNERMOST - 1, sampled=False, paradigm="MPI"),
        trace.device_calls[columns].assign(
            name=trace.device_calls["function"], depth=_INNERMOST, sampled=False, paradigm="CUDA", **plain
        ),
        work[[*columns, "name"]].assign(depth=0, sampled=False, paradigm="CUDA", **plain),
    )
    bars = pd.concat([part.astype({"name": object}) for part in parts], ignore_index=True)
    # Of calls that start together, the one that takes no time came first.
    outer_first = np.where(bars["call"] == NONE, -bars["end_ns"], bars["end_ns"])
    return bars.iloc[np.lexsort((outer_first, bars["depth"], bars["start_ns"]))]


def _untangled_ends(trace: Trace) -> np.ndarray:
    """OTF2's calls nest, so a folded poll that spans the start of anything else stops there."""
    calls, marked = trace.calls, trace.regions[trace.regions["source"] == "marked"]
    start, end = calls["start_ns"].to_numpy(), calls["end_ns"].to_numpy().copy()
    folded = (calls["count"] > 1).to_numpy()
    lanes = calls["lane"].to_numpy()
    for lane in np.unique(lanes[folded]):
        of_lane = np.arange(*np.searchsorted(lanes, np.array([lane, lane + 1], lanes.dtype)))
        regions = marked[marked["lane"] == lane]
        edges = np.unique(np.concatenate([start[of_lane], regions["start_ns"], regions["end_ns"]]))
        rows = of_lane[folded[of_lane]]
        following = np.append(edges, end[rows].max())[np.searchsorted(edges, start[rows], "right")]
        end[rows] = np.minimum(end[rows], following)
    return end


def _nested(bars: pd.DataFrame) -> Iterator[tuple[bool, int, Any]]:
    """(entering, time, bar) in order of time. A bar that outlasts the one round it is cut short."""
    stack: list[tuple[int, Any]] = []
    bar: Any
    for bar in bars.itertuples():
        start = max(bar.start_ns, 0)
        while stack and stack[-1][0] <= start:
            yield False, *stack.pop()
        stack.append((max(min(bar.end_ns, stack[-1][0]) if stack else bar.end_ns, start), bar))
        yield True, start, bar
    while stack:
        yield False, *stack.pop()
