"""The compiled encoder, read back by Perfetto's own schema."""

import collections
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from export.perfetto_files import read_packets
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as schema
from support.mpis import ROOT
from viewer import scenes

from overlaptrace import load
from overlaptrace.analysis.run import held_run
from overlaptrace.export.perfetto import levels, write_perfetto
from overlaptrace.export.perfetto.writer import Parts, Texts, Writer
from overlaptrace.trace import NONE, table

Event = schema.TrackEvent
BEGIN, END, INSTANT = Event.TYPE_SLICE_BEGIN, Event.TYPE_SLICE_END, Event.TYPE_INSTANT


def events(file):
    """(time, type, name, arguments, flows that start, flows that end) of each event, by track."""
    tracks = collections.defaultdict(list)
    for packet in read_packets(file):
        if packet.HasField("track_event"):
            event = packet.track_event
            arguments = {a.name: getattr(a, a.WhichOneof("value")) for a in event.debug_annotations}
            flows = list(event.flow_ids), list(event.terminating_flow_ids)
            tracks[event.track_uuid].append((packet.timestamp, event.type, event.name, arguments, *flows))
    return tracks


def written(tmp_path, name, *columns, **more):
    with (tmp_path / "out").open("wb") as file:
        writer = Writer(file, table("ranks", rank=[0]))
        track = writer.track(0, "track")
        writer.slices(np.full(len(name.codes), track), name, *columns, **more)
    return events(tmp_path / "out")[track]


@pytest.mark.parametrize("copies", [1, 20, 2000])
def test_numbers_and_packets_of_every_length(tmp_path, copies):
    numbers = np.array(
        [0, -2, -(2**63), 2**63 - 1, *(2**bits - n for bits in range(7, 63, 7) for n in (0, 1))]
    )
    arguments = {f"number {copy}": numbers for copy in range(copies)}
    found = written(tmp_path, Texts(np.zeros(len(numbers), int), ["a"]), numbers, numbers, arguments)
    assert found[::2] == [(max(n, 0), BEGIN, "a", dict.fromkeys(arguments, n), [], []) for n in numbers]
    assert found[1::2] == [(max(n, 0), END, "", {}, [], []) for n in numbers]


def test_what_is_unknown_or_unused_is_left_out(tmp_path):
    texts = Texts(np.array([NONE, 0, 2]), ["", "unused", "caf\u00e9 \udcff"])
    found = written(tmp_path, texts, np.arange(3), arguments={"text": texts, "n": np.array([NONE, 0, NONE])})
    assert [event[1:4] for event in found] == [
        (INSTANT, "", {}),
        (INSTANT, "", {"n": 0}),
        (INSTANT, "café ?", {"text": "café ?"}),
    ]
    assert b"unused" not in (tmp_path / "out").read_bytes()


def test_parts_are_cut_to_fit_and_a_flow_ends_inside_the_slice(tmp_path):
    start = np.arange(0, 10_000, 10)
    code = np.zeros(len(start), np.int8)
    code[5] = NONE
    found = written(
        tmp_path,
        Texts(np.array([0]), ["whole"]),
        np.array([25]),
        np.array([9_005]),
        flow=np.array([2**40]),
        closing=("received", np.array([7])),
        parts=(Parts(start, start + 10, Texts(code, ["part"])), np.array([0]), np.array([len(start)])),
    )
    assert found[0] == (25, BEGIN, "whole", {}, [2**40], [])
    assert found[-2:] == [(9_005, INSTANT, "received", {}, [], [7]), (9_005, END, "", {}, [], [])]
    spans = [(begin[0], end[0]) for begin, end in zip(found[1:-2:2], found[2:-2:2], strict=True)]
    assert spans == [(25, 30), *((t, t + 10) for t in range(30, 9_000, 10) if t != 50), (9_000, 9_005)]


def test_each_row_takes_the_lowest_level_that_is_free(monkeypatch):
    tracks = SimpleNamespace(busy_until={}, track=lambda rank, name, level: level)
    monkeypatch.setattr(levels, "ROWS_PER_PIECE", 64)
    random = np.random.default_rng(0)
    rank, name, start, length = (random.integers(0, most, 2000) for most in (3, 2, 500, 60))
    rows = pd.DataFrame({"rank": rank, "start_ns": start, "end_ns": start + length, "is_own": True})
    found = np.full(len(rows), NONE)
    for window in (np.flatnonzero(start // 200 == number) for number in range(3)):
        for some, level in levels.placed(tracks, rows.iloc[window], Texts(name[window], ["a", "b"])):
            found[window[some]] = level
    ends = collections.defaultdict(lambda: np.zeros(len(rows), int))
    for row in np.argsort(start, kind="stable"):
        end = ends[rank[row], name[row]]
        assert found[row] == np.argmax(end <= start[row])
        end[found[row]] = start[row] + length[row]


@pytest.mark.parametrize("fixture", [None, "gpu-1", "threads-1", "import-1"])
def test_the_size_of_a_piece_changes_nothing(tmp_path, monkeypatch, fixture):
    run = held_run(load(ROOT / "tests/fixtures" / fixture) if fixture else scenes.hostile())
    write_perfetto(run, tmp_path / "whole")
    monkeypatch.setattr(levels, "ROWS_PER_PIECE", 7)
    write_perfetto(run, tmp_path / "pieces")
    assert events(tmp_path / "pieces") == events(tmp_path / "whole") != {}


def test_calls_carry_their_arguments(tmp_path):
    trace = load(ROOT / "tests/fixtures/format-2")
    write_perfetto(held_run(trace), tmp_path / "out")
    found = {
        (time, name): arguments
        for track in events(tmp_path / "out").values()
        for time, _, name, arguments, *_ in track
        if "state" not in arguments
    }
    for call in trace.calls.to_dict("records"):
        expected = {"site": trace.sites["label"].get(call["site"], NONE), "cpu_ns": call["cpu_ns"]}
        expected |= {"polls": call["count"], "busy_ns": call["busy_ns"]} if call["count"] > 1 else {}
        assert found[call["start_ns"], call["function"]] == {k: v for k, v in expected.items() if v != NONE}
