"""Perfetto's native format: a process for each rank, and flows for messages and kernel launches."""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as schema

from overlaptrace.arrays.intervals import Axis
from overlaptrace.analysis.results import Analysis
from overlaptrace.export.cut import Cut
from overlaptrace.outputs import whole_file
from overlaptrace.render.timeline.phases import PHASES, POSTED, request_phases
from overlaptrace.render.timeline.strip import STRIP_KINDS, strip_table
from overlaptrace.trace import NONE, Trace
from overlaptrace.units import format_bytes

_BEGIN, _END = schema.TrackEvent.TYPE_SLICE_BEGIN, schema.TrackEvent.TYPE_SLICE_END
_INSTANT = schema.TrackEvent.TYPE_INSTANT
_PACKETS_PER_WRITE = 20_000
_REQUEST_TRACKS = {"receive": "Receives", "send": "Sends", "collective": "Collectives"}


class _Writer:
    """Traces concatenate, so a long one is written as many short ones."""

    def __init__(self, file: BinaryIO, trace: Trace) -> None:
        self._file = file
        self._batch = schema.Trace()
        self._tracks: dict[tuple[int, str, int], int] = {}
        self._processes: dict[int, int] = {}
        for rank, host in zip(trace.ranks["rank"].tolist(), trace.ranks["host"], strict=True):
            track = self._packet().track_descriptor
            track.uuid = self._processes[rank] = len(self._processes) + 1
            track.child_ordering = schema.TrackDescriptor.EXPLICIT
            # Real process numbers repeat across hosts, and Perfetto keeps 0 for the idle task.
            track.process.pid = rank + 1
            track.process.process_name = _text(f"Rank {rank} on {host}" if host else f"Rank {rank}")

    def _packet(self) -> Any:
        if len(self._batch.packet) >= _PACKETS_PER_WRITE:
            self.flush()
        return self._batch.packet.add(trusted_packet_sequence_id=1)

    def flush(self) -> None:
        self._file.write(self._batch.SerializeToString())
        self._batch = schema.Trace()

    def track(self, rank: int, name: str, row: int = 0) -> int:
        """Perfetto shows the rows of one name as one track."""
        key = (rank, name, row)
        if key not in self._tracks:
            track = self._packet().track_descriptor
            track.uuid = self._tracks[key] = len(self._processes) + len(self._tracks) + 1
            track.parent_uuid = self._processes[rank]
            track.name = _text(name)
            track.sibling_order_rank = len(self._tracks)
        return self._tracks[key]

    def event(self, kind: int, track: int, time_ns: int, name: str = "", /, **arguments: str | int) -> Any:
        """Arguments that are NONE or empty are left out."""
        packet = self._packet()
        packet.timestamp = max(time_ns, 0)
        event = packet.track_event
        event.type, event.track_uuid = kind, track
        if name:
            event.name = _text(name)
        for key, value in arguments.items():
            if isinstance(value, str):
                if value:
                    event.debug_annotations.add(name=key, string_value=_text(value))
            elif value != NONE:
                event.debug_annotations.add(name=key, int_value=value)
        return event

    def placed(self, table: pd.DataFrame, track_names: Iterable[str]) -> Iterator[tuple[int, Any]]:
        """Each row of a table, with a track of its name on which it overlaps no other."""
        named = table.assign(track_name=list(track_names)).sort_values("start_ns", kind="stable")
        for (rank, name), group in named.groupby(["rank", "track_name"], sort=False):
            busy: list[tuple[int, int]] = []
            free: list[int] = []
            for row in _rows(group):
                while busy and busy[0][0] <= row.start_ns:
                    heapq.heappush(free, heapq.heappop(busy)[1])
                level = heapq.heappop(free) if free else len(busy)
                heapq.heappush(busy, (row.end_ns, level))
                yield self.track(int(rank), str(name), level), row


def write_perfetto(analysis: Analysis, path: str | Path) -> None:
    cut, axis = Cut(analysis.trace), Axis(analysis.trace)
    trace = cut.trace
    compute = axis.intervals(analysis.compute)
    phases = request_phases(analysis, axis, compute)
    with whole_file(path) as file:
        writer = _Writer(file, trace)
        _write_strip(writer, cut.timed(strip_table(analysis, axis, compute, phases)))
        _write_regions(writer, trace)
        _write_calls(writer, trace)
        _write_device_calls(writer, trace)
        _write_device_work(writer, trace)
        _write_requests(writer, cut, cut.of_operations(phases))
        writer.flush()


def _rows(table: pd.DataFrame) -> Iterator[Any]:
    return iter(table.rename(columns={"count": "polls"}).itertuples())


def _text(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


def _lane_names(trace: Trace) -> np.ndarray:
    lanes = trace.lanes
    names = lanes["name"].where(lanes["name"] != "", lanes["kind"].astype(str))
    # Tracks of one name would be shown as one.
    repeat = names.groupby([lanes["rank"], names]).cumcount()
    return np.asarray(names.where(repeat == 0, names + " (" + (repeat + 1).astype(str) + ")"), object)


def _site_labels(trace: Trace) -> Mapping[int, str]:
    return {NONE: "", **dict(enumerate(trace.sites["label"]))}


def _write_strip(writer: _Writer, strip: pd.DataFrame) -> None:
    names = [kind if kind == "hidden" else f"exposed {kind}" for kind in STRIP_KINDS]
    for track, row in writer.placed(strip, ["Hidden and exposed"] * len(strip)):
        writer.event(_BEGIN, track, row.start_ns, names[row.kind])
        writer.event(_END, track, row.end_ns)


def _write_regions(writer: _Writer, trace: Trace) -> None:
    regions = trace.regions.sort_values("depth", kind="stable")
    titles = np.where(regions["source"] == "sampled", "Python stack, ", "Regions, ").astype(object)
    for track, row in writer.placed(regions, titles + _lane_names(trace)[regions["lane"]]):
        writer.event(_BEGIN, track, row.start_ns, row.name)
        writer.event(_END, track, row.end_ns)


def _write_calls(writer: _Writer, trace: Trace) -> None:
    sites = _site_labels(trace)
    for track, call in writer.placed(trace.calls, _lane_names(trace)[trace.calls["lane"]]):
        folded = {"polls": call.polls, "busy_ns": call.busy_ns} if call.polls > 1 else {}
        facts = {"site": sites[call.site], "cpu_ns": call.cpu_ns, "open": "never returned" * call.open}
        writer.event(_BEGIN, track, call.start_ns, call.function, **facts, **folded)
        writer.event(_END, track, call.end_ns)


def _write_device_calls(writer: _Writer, trace: Trace) -> None:
    calls, sites = trace.device_calls, _site_labels(trace)
    for track, call in writer.placed(calls, "GPU calls, " + _lane_names(trace)[calls["lane"]]):
        writer.event(_BEGIN, track, call.start_ns, call.function, kind=call.kind, site=sites[call.site])
        writer.event(_END, track, call.end_ns)


def _write_device_work(writer: _Writer, trace: Trace) -> None:
    lanes = _lane_names(trace)
    for track, work in writer.placed(trace.device_work, lanes[trace.device_work["lane"]]):
        flows = []
        if work.launch_lane != NONE and work.launch_ns != NONE:
            # The numbers up to there are the messages'.
            flows.append(len(trace.operations) + work.Index + 1)
            launches = writer.track(work.rank, f"Launches, {lanes[work.launch_lane]}")
            writer.event(_INSTANT, launches, min(work.launch_ns, work.start_ns), "launch").flow_ids.extend(
                flows
            )
        begin = writer.event(
            _BEGIN, track, work.start_ns, work.name, kind=work.kind, bytes=work.bytes or NONE
        )
        begin.terminating_flow_ids.extend(flows)
        writer.event(_END, track, work.end_ns)


def _request_name(request: Any) -> str:
    if request.kind in ("send", "receive") and request.peer != NONE:
        return (
            f"{format_bytes(request.bytes)} {'to' if request.kind == 'send' else 'from'} rank {request.peer}"
        )
    return str(request.function)


def _write_requests(writer: _Writer, cut: Cut, phases: pd.DataFrame) -> None:
    trace = cut.trace
    requests = trace.operations.rename(columns={"post_ns": "start_ns", "complete_ns": "end_ns"})
    requests = cut.selected.shortened(requests)
    communicators = {NONE: "", **dict(enumerate(trace.communicators["name"]))}
    sites, site = _site_labels(trace), np.append(trace.calls["site"], NONE)[requests["post_call"]].tolist()
    flow = np.zeros(len(requests), np.int64)
    flow[trace.messages["send"]] = flow[trace.messages["receive"]] = trace.messages["send"] + 1
    phases = phases[phases["phase"] != POSTED]
    first_phase = np.searchsorted(phases["operation"], np.arange(len(requests) + 1)).tolist()
    parts = phases[["phase", "observed", "start_ns", "end_ns"]].to_numpy(np.int64)

    names = (_REQUEST_TRACKS.get(kind, "Other requests") for kind in requests["kind"])
    for track, request in writer.placed(requests, names):
        number = request.Index
        facts = {key: getattr(request, key) for key in ("function", "state", "peer", "tag", "bytes")}
        facts |= {"communicator": communicators[request.comm], "site": sites[site[number]]}
        begin = writer.event(_BEGIN, track, request.start_ns, _request_name(request), **facts)
        if flow[number] and request.kind == "send":
            begin.flow_ids.append(int(flow[number]))
        for phase, observed, start, end in parts[first_phase[number] : first_phase[number + 1]].tolist():
            if end < request.start_ns or start > request.end_ns:
                continue
            start, end = max(start, request.start_ns), min(end, request.end_ns)
            writer.event(_BEGIN, track, start, PHASES[phase] + ("" if observed else " (inferred)"))
            writer.event(_END, track, end)
        # A flow binds to the start of a slice, and a receive often starts before its send does.
        if flow[number] and request.kind == "receive":
            writer.event(_INSTANT, track, request.end_ns, "received").terminating_flow_ids.append(
                int(flow[number])
            )
        writer.event(_END, track, request.end_ns)
