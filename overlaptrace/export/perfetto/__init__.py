"""Perfetto's native format: a process for each rank, and flows for messages and kernel launches."""

from collections.abc import Iterator
from functools import partial
from itertools import repeat
from pathlib import Path

import numpy as np
import pandas as pd

from overlaptrace.analysis import Run
from overlaptrace.analysis.selection import Selected
from overlaptrace.export.perfetto.levels import placed
from overlaptrace.export.perfetto.slices import slices_of
from overlaptrace.export.perfetto.writer import Parts, Texts, Writer
from overlaptrace.outputs import whole_file
from overlaptrace.render.timeline.strip import STRIP_NAMES
from overlaptrace.trace import NONE
from overlaptrace.units import format_bytes

_REQUEST_TRACKS = {"receive": "Receives", "send": "Sends", "collective": "Collectives"}


def write_perfetto(run: Run, path: str | Path) -> None:
    """Workers find each window's slices, and this process writes them, one window after another."""
    find = partial(slices_of, Selected(run.trace), (run.spans[0].start_ns, run.spans[-1].end_ns - 1))
    communicators = run.trace.communicators["name"].tolist()
    with whole_file(path) as file:
        writer = Writer(file, run.trace.ranks)
        for own in run.map("Writing", repeat(find)):
            _write_strip(writer, own.strip)
            _write_regions(writer, own.regions, own.lanes)
            _write_calls(writer, own.calls, own.sites, own.lanes)
            _write_device_calls(writer, own.device_calls, own.sites, own.lanes)
            _write_device_work(writer, own.device_work, own.lanes)
            _write_requests(writer, own.requests, own.phases, own.sites, communicators)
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


def _write_strip(writer: Writer, strip: pd.DataFrame) -> None:
    names = list(STRIP_NAMES.values())
    for piece in _pieces(writer, strip, _same("Hidden and exposed", len(strip))):
        writer.slices(piece.track, Texts(piece["kind"], names), *piece.times())


def _write_regions(writer: Writer, regions: pd.DataFrame, lanes: np.ndarray) -> None:
    regions = regions.sort_values("depth", kind="stable")
    titles = np.concatenate(["Regions, " + lanes, "Python stack, " + lanes])
    title = regions["lane"].to_numpy() + len(lanes) * (regions["source"] == "sampled").to_numpy()
    for piece in _pieces(writer, regions, Texts(title, titles)):
        writer.slices(piece.track, piece.texts("name"), *piece.times())


def _write_calls(writer: Writer, table: pd.DataFrame, sites: list[str], lanes: np.ndarray) -> None:
    for calls in _pieces(writer, table, Texts(table["lane"].to_numpy(), lanes)):
        count = calls["count"]
        facts: dict[str, Texts | np.ndarray] = {
            "site": Texts(calls["site"], sites),
            "cpu_ns": calls["cpu_ns"],
            "open": Texts(calls["open"], ["", "never returned"]),
            "polls": np.where(count > 1, count, NONE),
            "busy_ns": np.where(count > 1, calls["busy_ns"], NONE),
        }
        writer.slices(calls.track, calls.texts("function"), *calls.times(), facts)


def _write_device_calls(writer: Writer, table: pd.DataFrame, sites: list[str], lanes: np.ndarray) -> None:
    titles = Texts(table["lane"].to_numpy(), "GPU calls, " + lanes)
    for calls in _pieces(writer, table, titles):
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


def _write_device_work(writer: Writer, table: pd.DataFrame, lanes: np.ndarray) -> None:
    if (table := table[table["is_own"]]).empty:
        return
    launch_tracks = _launch_tracks(writer, table, lanes)
    for work in _pieces(writer, table, Texts(table["lane"].to_numpy(), lanes)):
        launches, size = launch_tracks[work.rows], work["bytes"]
        known = launches != NONE
        flow = writer.new_flows(len(known)) * known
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
    rows = np.flatnonzero((sends | receives) & (peer != NONE) & (requests["bytes"] != NONE))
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


def _write_requests(
    writer: Writer, table: pd.DataFrame, phases: Parts, sites: list[str], communicators: list[str]
) -> None:
    kinds = table["kind"].array
    titles = Texts(kinds.codes, [_REQUEST_TRACKS.get(kind, "Other requests") for kind in kinds.categories])
    for requests in _pieces(writer, table, titles):
        kind, flow = kinds.codes[requests.rows], requests["flow"]
        sends, receives = (kind == kinds.categories.get_loc(name) for name in ("send", "receive"))
        facts: dict[str, Texts | np.ndarray] = {
            **{name: requests.texts(name) for name in ("function", "state")},
            **{name: requests[name] for name in ("peer", "tag", "bytes")},
            "communicator": Texts(requests["comm"], communicators),
            "site": Texts(requests["site"], sites),
        }
        writer.slices(
            requests.track,
            _request_names(requests, sends, receives),
            *requests.times(),
            facts,
            flow=flow * sends,
            # A flow binds to the start of a slice, and a receive often starts before its send does.
            closing=("received", flow * receives),
            parts=(phases, requests["first_part"], requests["end_part"]),
        )
