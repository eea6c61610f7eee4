"""Perfetto's native format: a process for each rank, and flows for messages and kernel launches."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from overlaptrace.analysis.results import Analysis
from overlaptrace.arrays.intervals import Axis
from overlaptrace.export.cut import Cut
from overlaptrace.export.perfetto.levels import placed
from overlaptrace.export.perfetto.writer import Parts, Texts, Writer
from overlaptrace.outputs import whole_file
from overlaptrace.render.timeline.phases import PHASES, POSTED, request_phases
from overlaptrace.render.timeline.strip import STRIP_KINDS, strip_table
from overlaptrace.trace import NONE, Trace
from overlaptrace.units import format_bytes

_REQUEST_TRACKS = {"receive": "Receives", "send": "Sends", "collective": "Collectives"}


def write_perfetto(analysis: Analysis, path: str | Path) -> None:
    cut, axis = Cut(analysis.trace), Axis(analysis.trace)
    trace, lanes = cut.trace, _lane_names(cut.trace)
    compute = axis.intervals(analysis.compute)
    phases = request_phases(analysis, axis, compute)
    with whole_file(path) as file:
        writer = Writer(file, trace.ranks)
        _write_strip(writer, cut.timed(strip_table(analysis, axis, compute, phases)))
        del compute
        _write_regions(writer, trace, lanes)
        _write_calls(writer, trace, lanes)
        _write_device_calls(writer, trace, lanes)
        _write_device_work(writer, trace, lanes)
        _write_requests(writer, cut, cut.of_operations(phases))
        writer.flush()


class _Piece:
    """Some rows of a table, and their tracks. A column is gathered only when asked for."""

    def __init__(self, table: pd.DataFrame, rows: np.ndarray, track: np.ndarray) -> None:
        self._table, self.rows, self.track = table, rows, track

    def __getitem__(self, column: str) -> np.ndarray:
        return self._table[column].to_numpy()[self.rows]

    def texts(self, column: str) -> Texts:
        values = self._table[column].array
        return Texts(values.codes[self.rows], values.categories)

    def times(self) -> tuple[np.ndarray, np.ndarray]:
        return self["start_ns"], self["end_ns"]


def _pieces(writer: Writer, table: pd.DataFrame, track_names: Texts) -> Iterator[_Piece]:
    return (_Piece(table, rows, track) for rows, track in placed(writer, table, track_names))


def _same(text: str, count: int) -> Texts:
    return Texts(np.zeros(count, np.int8), [text])


def _lane_names(trace: Trace) -> np.ndarray:
    lanes = trace.lanes
    names = lanes["name"].where(lanes["name"] != "", lanes["kind"].astype(str))
    # Tracks of one name would be shown as one.
    repeat = names.groupby([lanes["rank"], names]).cumcount()
    return np.asarray(names.where(repeat == 0, names + " (" + (repeat + 1).astype(str) + ")"), object)


def _write_strip(writer: Writer, strip: pd.DataFrame) -> None:
    names = [kind if kind == "hidden" else f"exposed {kind}" for kind in STRIP_KINDS]
    for piece in _pieces(writer, strip, _same("Hidden and exposed", len(strip))):
        writer.slices(piece.track, Texts(piece["kind"], names), *piece.times())


def _write_regions(writer: Writer, trace: Trace, lanes: np.ndarray) -> None:
    regions = trace.regions.sort_values("depth", kind="stable")
    titles = np.concatenate(["Regions, " + lanes, "Python stack, " + lanes])
    title = regions["lane"].to_numpy() + len(lanes) * (regions["source"] == "sampled").to_numpy()
    for piece in _pieces(writer, regions, Texts(title, titles)):
        writer.slices(piece.track, piece.texts("name"), *piece.times())


def _write_calls(writer: Writer, trace: Trace, lanes: np.ndarray) -> None:
    sites = trace.sites["label"].tolist()
    for calls in _pieces(writer, trace.calls, Texts(trace.calls["lane"].to_numpy(), lanes)):
        count = calls["count"]
        facts: dict[str, Texts | np.ndarray] = {
            "site": Texts(calls["site"], sites),
            "cpu_ns": calls["cpu_ns"],
            "open": Texts(calls["open"], ["", "never returned"]),
            "polls": np.where(count > 1, count, NONE),
            "busy_ns": np.where(count > 1, calls["busy_ns"], NONE),
        }
        writer.slices(calls.track, calls.texts("function"), *calls.times(), facts)


def _write_device_calls(writer: Writer, trace: Trace, lanes: np.ndarray) -> None:
    sites = trace.sites["label"].tolist()
    titles = Texts(trace.device_calls["lane"].to_numpy(), "GPU calls, " + lanes)
    for calls in _pieces(writer, trace.device_calls, titles):
        facts = {"kind": calls.texts("kind"), "site": Texts(calls["site"], sites)}
        writer.slices(calls.track, calls.texts("function"), *calls.times(), facts)


def _launch_tracks(writer: Writer, work: pd.DataFrame, lanes: np.ndarray) -> np.ndarray:
    """Of each row, or NONE. A thread's launches are listed after the first stream that it uses."""
    launched = work["launch_lane"].where(work["launch_ns"] != NONE, NONE)
    pairs = work[["rank", "lane", "start_ns"]].assign(launch_lane=launched)
    pairs = pairs.sort_values("start_ns", kind="stable").drop_duplicates(["lane", "launch_lane"])
    pairs = pairs.iloc[np.argsort(pd.factorize(pairs["lane"])[0], kind="stable")]
    tracks = np.full(len(lanes) + 1, NONE)
    for rank, stream, thread in pairs[["rank", "lane", "launch_lane"]].to_numpy().tolist():
        writer.track(rank, lanes[stream])
        if thread != NONE:
            tracks[thread] = writer.track(rank, f"Launches, {lanes[thread]}")
    return tracks[launched.to_numpy()]


def _write_device_work(writer: Writer, trace: Trace, lanes: np.ndarray) -> None:
    table = trace.device_work
    launch_tracks = _launch_tracks(writer, table, lanes)
    for work in _pieces(writer, table, Texts(table["lane"].to_numpy(), lanes)):
        launches, size = launch_tracks[work.rows], work["bytes"]
        known = launches != NONE
        # The numbers up to there are the messages'.
        flow = (len(trace.operations) + work.rows + 1) * known
        launch_ns = np.minimum(work["launch_ns"], work["start_ns"])[known]
        writer.slices(launches[known], _same("launch", len(launch_ns)), launch_ns, flow=flow[known])
        facts: dict[str, Texts | np.ndarray] = {
            "kind": work.texts("kind"),
            "bytes": np.where(size == 0, NONE, size),
        }
        writer.slices(work.track, work.texts("name"), *work.times(), facts, terminating_flow=flow)


def _request_names(requests: _Piece, sends: np.ndarray, receives: np.ndarray) -> Texts:
    """Such as "8 MiB to rank 1" for a message, and else the function."""
    functions, peer = requests.texts("function"), requests["peer"]
    rows = np.flatnonzero((sends | receives) & (peer != NONE))
    size, sizes = pd.factorize(requests["bytes"][rows])
    wording, words = pd.factorize(np.array([format_bytes(size) for size in sizes.tolist()], object))
    name, distinct = pd.factorize(
        (2 * peer[rows].astype(np.int64) + sends[rows]) * len(words) + wording[size]
    )
    names = list(functions.choices)
    codes = functions.codes.astype(np.int64)
    codes[rows] = len(names) + name
    for number in distinct.tolist():
        end, word = divmod(number, len(words))
        names.append(f"{words[word]} {'to' if end % 2 else 'from'} rank {end // 2}")
    return Texts(codes, names)


def _phase_parts(phases: pd.DataFrame) -> Parts:
    code = phases["phase"].to_numpy(np.int8) + len(PHASES) * phases["observed"].to_numpy(np.int8)
    code[phases["phase"].to_numpy() == POSTED] = NONE
    names = Texts(code, [*(f"{phase} (inferred)" for phase in PHASES), *PHASES])
    # Converted here once, or the compiled loop would have it done for every piece.
    start, end = (np.ascontiguousarray(phases[edge], np.int64) for edge in ("start_ns", "end_ns"))
    return Parts(start, end, names)


def _write_requests(writer: Writer, cut: Cut, phases: pd.DataFrame) -> None:
    trace = cut.trace
    renamed = {"post_ns": "start_ns", "complete_ns": "end_ns"}
    columns = {renamed.get(name, name): column for name, column in trace.operations.items()}
    table = cut.selected.shortened(pd.DataFrame(columns, copy=False))
    communicators, sites = trace.communicators["name"].tolist(), trace.sites["label"].tolist()
    site_of_call = np.append(trace.calls["site"], np.int32(NONE))
    flows = np.zeros(len(table), np.int64)
    flows[trace.messages["send"]] = flows[trace.messages["receive"]] = trace.messages["send"] + 1
    parts = _phase_parts(phases)
    first_phase = np.append(0, np.bincount(phases["operation"], minlength=len(table)).cumsum())

    kinds = table["kind"].array
    titles = Texts(kinds.codes, [_REQUEST_TRACKS.get(kind, "Other requests") for kind in kinds.categories])
    for requests in _pieces(writer, table, titles):
        kind, flow = kinds.codes[requests.rows], flows[requests.rows]
        sends, receives = (kind == kinds.categories.get_loc(name) for name in ("send", "receive"))
        facts: dict[str, Texts | np.ndarray] = {
            **{name: requests.texts(name) for name in ("function", "state")},
            **{name: requests[name] for name in ("peer", "tag", "bytes")},
            "communicator": Texts(requests["comm"], communicators),
            "site": Texts(site_of_call[requests["post_call"]], sites),
        }
        writer.slices(
            requests.track,
            _request_names(requests, sends, receives),
            *requests.times(),
            facts,
            flow=flow * sends,
            # A flow binds to the start of a slice, and a receive often starts before its send does.
            closing=("received", flow * receives),
            parts=(parts, first_phase[requests.rows], first_phase[requests.rows + 1]),
        )
