"""An OTF2 archive, for Vampir and other Score-P tools."""

import re
import tempfile
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from overlaptrace.errors import OverlaptraceError
from overlaptrace.export.cut import Cut
from overlaptrace.read.importers.otf2 import conventions
from overlaptrace.trace import NONE, Trace

try:
    import _otf2  # type: ignore[import-untyped]
    import otf2
except ImportError as error:
    raise OverlaptraceError(
        "the OTF2 export needs the otf2 package; install it with: pip install otf2"
    ) from error

_UNDEFINED = 2**32 - 1
# Deeper than any region.
_INNERMOST = 2**20
_UNSEEN_ENDS = (
    "The archive does not tell inferred ends of requests from recorded ones; import the original files."
)
_NUMBERS = [name for name in conventions.ATTRIBUTES if name not in ("stack", "stream")]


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
            archive.creator = conventions.CREATOR
            gaps = trace.gaps + (_UNSEEN_ENDS,) * bool((trace.operations["completion"] != "recorded").any())
            properties = {
                conventions.GAPS: _text("\n".join(gaps)),
                conventions.LACKS_FAILED_POLLS: "true" * trace.lacks_failed_polls,
            }
            for name in filter(properties.get, properties):
                _otf2.Archive_SetProperty(archive.handle, name, properties[name], False)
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
        self._regions: dict[tuple[str, int, str, str], Any] = {}
        self._stacks: dict[int, Any] = {}
        self._communicators: dict[int, tuple[Any, dict[int, int]]] = {}
        types = {"stack": otf2.Type.CALLING_CONTEXT, "stream": otf2.Type.LOCATION}
        self.attributes = {
            name: registry.attribute(name, meaning, types.get(name, otf2.Type.UINT64))
            for name, meaning in conventions.ATTRIBUTES.items()
        }

        # OTF2 numbers ranks by position, so those that the trace lacks get an empty location too.
        peers = int(trace.arrays.operations.peer.max(initial=NONE))
        count = max(len(trace.hosts), int(trace.ranks["rank"].max()) + 1, peers + 1)
        hosts = dict(enumerate(trace.hosts)) | dict(
            zip(trace.ranks["rank"], trace.ranks["host"], strict=True)
        )
        machine = registry.system_tree_node("machine", class_name="machine")
        self._nodes = [
            registry.system_tree_node(_text(hosts.get(rank) or conventions.UNKNOWN_HOST), "node", machine)
            for rank in range(count)
        ]
        self._processes = [
            registry.location_group(f"MPI Rank {rank}", system_tree_parent=node)
            for rank, node in enumerate(self._nodes)
        ]
        self.main_threads = [registry.locations.create("Master thread", group=p) for p in self._processes]
        self.lanes = [self._lane(lane) for lane in trace.lanes.itertuples()]
        # A stream with no work says that the rank used a GPU, and that its work is unknown.
        absent = trace.ranks["rank"][trace.ranks["gpu"] == "absent"]
        self.unknown_streams = [self._stream(rank, 0, "not recorded") for rank in absent]
        self._group("MPI ranks", otf2.GroupType.COMM_LOCATIONS, self.main_threads)

    def _lane(self, lane: Any) -> Any:
        if lane.main:
            return self.main_threads[lane.rank]
        if lane.kind == "thread":
            return self.thread(lane.rank, lane.name)
        return self._stream(lane.rank, lane.device, lane.name)

    def _stream(self, rank: int, device: int, name: str) -> Any:
        group = self._registry.location_group(
            f"GPU {device} of rank {rank}",
            location_group_type=otf2.LocationGroupType.ACCELERATOR,
            system_tree_parent=self._nodes[rank],
            creating_location_group=self._processes[rank],
        )
        return self._registry.locations.create(_text(name), otf2.LocationType.ACCELERATOR_STREAM, group=group)

    def thread(self, rank: int, name: str) -> Any:
        return self._registry.locations.create(_text(name), group=self._processes[rank])

    def _group(self, name: str, kind: Any, members: list[Any]) -> Any:
        return self._registry.groups.create(
            name, group_type=kind, paradigm=otf2.Paradigm.MPI, members=members
        )

    def communicator(self, number: int, peer: int) -> tuple[Any, int]:
        """The communicator and the peer's place in it. All ranks stand in for one that is unknown."""
        if number not in self._communicators:
            name, members, is_inter = conventions.ALL_RANKS, range(len(self.main_threads)), False
            if number != NONE:
                row = self._trace.communicators.iloc[number]
                name = _text(row["name"]) or f"communicator {number}"
                known = row["members"] is not None and all(rank in members for rank in row["members"])
                members, is_inter = row["members"] if known else members, row["inter"]
            locations = [self.main_threads[rank] for rank in members]
            group_name = conventions.BOTH_GROUPS if is_inter else name
            group = self._group(group_name, otf2.GroupType.COMM_GROUP, locations)
            places = {int(rank): place for place, rank in enumerate(members)}
            self._communicators[number] = self._registry.comm(name, group=group), places
        communicator, places = self._communicators[number]
        if peer == NONE:
            return communicator, _UNDEFINED
        return (communicator, places[peer]) if peer in places else self.communicator(NONE, peer)

    def stack(self, site: int) -> Any:
        """A calling context, or None. The user's own frame is in the user's paradigm."""
        if site not in self._stacks:
            row, context = self._trace.sites.iloc[site], None
            for at, frame in reversed(list(enumerate(row["stack"]))):
                label, file, function, module = map(_text, (frame.label, frame.file, *frame[3:]))
                paradigm = otf2.Paradigm.USER if at == row["user_frame"] else otf2.Paradigm.COMPILER
                region = self._registry.region(label, function, module, paradigm=paradigm, source_file=file)
                line = self._registry.source_code_location(file, frame.line)
                context = self._registry.calling_context(region, line, context)
            self._stacks[site] = context
        return self._stacks[site]

    def region(self, name: str, site: int, paradigm: str, role: str) -> Any:
        key = (name, site, paradigm, role)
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
                _text(name),
                region_role=getattr(otf2.RegionRole, role),
                paradigm=getattr(otf2.Paradigm, paradigm),
                **source,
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
        for location in (*definitions.main_threads, *definitions.lanes, *definitions.unknown_streams):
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
                    location = definitions.thread(first["rank"], conventions.SAMPLED + location.name)
                pauses = trace.pauses[
                    (trace.pauses["rank"] == rank) & (location is definitions.main_threads[rank])
                ]
                self._write_location(self._archive.event_writer_from_location(location), of_lane, pauses)

    def _attributes(self, bar: Any) -> dict[Any, Any]:
        definitions = self._definitions
        values = {name: value for name in _NUMBERS if (value := getattr(bar, name)) != NONE}
        if bar.site != NONE and (stack := definitions.stack(bar.site)) is not None:
            values["stack"] = stack
        if bar.stream != NONE:
            values["stream"] = definitions.lanes[bar.stream]
        return {definitions.attributes[name]: value for name, value in values.items()}

    def _write_location(self, events: Any, bars: pd.DataFrame, pauses: pd.DataFrame) -> None:
        modes = cycle((otf2.MeasurementMode.OFF, otf2.MeasurementMode.ON))
        edges = np.maximum.accumulate(pauses[["start_ns", "end_ns"]].to_numpy().clip(0).ravel())
        switches = deque(edges.tolist())
        for entering, time, bar in _nested(bars):
            while switches and switches[0] <= time:
                events.measurement_on_off(switches.popleft(), next(modes))
            region = self._definitions.region(bar.name, bar.site, bar.paradigm, bar.role)
            if entering:
                events.enter(time, region, self._attributes(bar) or None)
                for operation in self._posted.get(bar.call, ()) if bar.call != NONE else ():
                    self._post(events, time, operation)
            else:
                for operation in self._completed.get(bar.call, ()) if bar.call != NONE else ():
                    self._complete(events, time, operation)
                events.leave(time, region)
        for time in switches:
            events.measurement_on_off(time, next(modes))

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
        elif operation.kind == "send" and operation.state == "freed" and operation.peer != NONE:
            events.mpi_isend_complete(time, operation.Index)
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
    if re.search("DUP|SPLIT|CREATE|MERGE|SUB|ALLOCATE", name):
        return otf2.CollectiveOp.CREATE_HANDLE
    # Score-P, too, gives a neighbourhood collective the name of the plain one.
    return getattr(otf2.CollectiveOp, name.removeprefix("NEIGHBOR_"), None)


def _bars(trace: Trace) -> pd.DataFrame:
    """Calls, regions and GPU work in one table, outer before inner."""
    columns = ["rank", "lane", "start_ns", "end_ns"]
    calls, regions, work = trace.calls, trace.regions, trace.device_work
    sampled, launches = regions["source"] == "sampled", trace.device_calls
    polls = {
        name: calls[name.removeprefix("polls_")]
        for name in ("polls_busy_ns", "polls_longest_ns", "polls_spin_ns")
    }
    polls |= {"polls": calls["count"], "polls_span_ns": calls["end_ns"] - calls["start_ns"]}
    parts = (
        regions[[*columns, "name", "depth"]].assign(
            sampled=sampled, paradigm=np.where(sampled, "SAMPLING", "USER")
        ),
        calls[[*columns, "site"]].assign(
            **{name: values.where(calls["empty"], NONE) for name, values in polls.items()},
            end_ns=_untangled_ends(trace),
            name=calls["function"],
            call=calls.index,
            probed_ns=_since_matched_probes(trace),
            depth=_INNERMOST - 1,
            paradigm="MPI",
        ),
        launches[columns].assign(
            name=launches["function"],
            depth=_INNERMOST,
            correlation=launches.index,
            call_kind=launches["kind"].cat.codes,
            awaited=launches["event_call"],
            stream=launches["stream_lane"],
        ),
        work[[*columns, "name"]].assign(
            role=np.where(work["kind"] == "kernel", "FUNCTION", "DATA_TRANSFER"),
            bytes=work["bytes"].where(work["kind"] != "kernel", NONE),
            correlation=work["device_call"],
        ),
    )
    plain: dict[str, Any] = dict.fromkeys(["site", "call", "stream", *_NUMBERS], NONE)
    plain |= {"depth": 0, "sampled": False, "paradigm": "CUDA", "role": "FUNCTION"}
    filled = (part.assign(**{name: own for name, own in plain.items() if name not in part}) for part in parts)
    bars = pd.concat([part.astype({"name": object}) for part in filled], ignore_index=True)
    # Of calls that start together, the one that takes no time came first.
    outer_first = np.where(bars["call"] == NONE, -bars["end_ns"], bars["end_ns"])
    return bars.iloc[np.lexsort((outer_first, bars["depth"], bars["start_ns"]))]


def _since_matched_probes(trace: Trace) -> np.ndarray:
    """For each call, or NONE. Messages are matched in the order of those probes, and not of the receives."""
    paired = trace.operations[trace.operations["partner"] != NONE]
    probes = paired[paired["function"].isin(["MPI_Mprobe", "MPI_Improbe"])]
    receives = paired[(paired["kind"] == "receive") & (paired["post_call"] != NONE)]
    both = receives.merge(probes[["partner", "post_ns"]], on="partner", suffixes=("", "_of_probe"))
    since_ns = np.full(len(trace.calls), NONE)
    since_ns[both["post_call"]] = (both["post_ns"] - both["post_ns_of_probe"]).clip(lower=0)
    return since_ns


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
        following = np.hstack((edges, end[rows].max()))[np.searchsorted(edges, start[rows], "right")]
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
