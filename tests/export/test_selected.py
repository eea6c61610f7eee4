"""An export holds only the selected part, and its tables still refer to one another rightly."""

import otf2
import pandas as pd
import pytest
from click.testing import CliRunner
from export.perfetto_files import read_packets
from support.mpis import ROOT
from support.phased import END, phased_job

from overlaptrace import load
from overlaptrace.analysis.selection import Selection, select
from overlaptrace.cli import group
from overlaptrace.export.cut import Cut
from overlaptrace.trace import NONE

# From the middle of step 3, when its messages are posted, to the middle of step 6, before its Wait.
WINDOW = ("--from", "125ms", "--to", "155ms")


@pytest.fixture
def export(tmp_path):
    def write(kind, *flags):
        folder = phased_job().write(tmp_path / "trace", END)
        words = ["export", str(folder), "--format", kind, "-o", str(tmp_path / kind), *flags]
        assert CliRunner().invoke(group, words, catch_exceptions=False).exit_code == 0
        return tmp_path / kind

    return write


def test_parquet(export):
    folder = export("parquet", *WINDOW)
    names = ("calls", "operations", "landings", "regions", "messages", "analysis/costs", "analysis/exposed")
    calls, operations, landings, regions, messages, costs, exposed = (
        pd.read_parquet(folder / f"{name}.parquet") for name in names
    )
    assert calls["function"].astype(str).value_counts().to_dict() == dict.fromkeys(
        ("MPI_Irecv", "MPI_Isend", "MPI_Waitall"), 6
    )
    assert (len(operations), len(costs), len(messages)) == (16, 16, 8)
    for column, edge, time in (
        ("post_call", "start_ns", "post_ns"),
        ("complete_call", "end_ns", "complete_ns"),
    ):
        held = operations[operations[column] != NONE]
        assert len(held) == 12 and calls[edge][held[column]].tolist() == held[time].tolist()
    assert operations["partner"][operations["partner"]].tolist() == list(range(16))
    assert operations["complete_ns"][landings["operation"]].tolist() == landings["seen_ns"].tolist()
    assert calls["start_ns"][exposed["call"]].tolist() == exposed["start_ns"].tolist()
    assert (regions["start_ns"].min(), regions["end_ns"].max()) == (125e6, 155e6)


def test_perfetto(export):
    packets = read_packets(export("perfetto", *WINDOW))
    events = [packet for packet in packets if packet.HasField("track_event")]
    assert (min(p.timestamp for p in events), max(p.timestamp for p in events)) == (125e6, 155e6)
    assert sum(packet.track_event.name == "MPI_Waitall" for packet in events) == 6
    begun = [flow for packet in events for flow in packet.track_event.flow_ids]
    ended = [flow for packet in events for flow in packet.track_event.terminating_flow_ids]
    assert sorted(begun) == sorted(ended) != []


def test_otf2_completes_no_request_that_it_did_not_post(export):
    with otf2.reader.open(str(export("otf2", *WINDOW) / "traces.otf2")) as archive:
        events = [event for _, event in archive.events]
    assert (events[0].time, events[-1].time) == (125e6, 155e6)
    posted, completed = (
        {event.request_id for event in events if isinstance(event, kind)}
        for kind in (otf2.events.MpiIsend, otf2.events.MpiIsendComplete)
    )
    assert (len(posted), len(completed), completed <= posted) == (6, 4, True)


def test_a_region_keeps_only_the_calls_inside_it(export):
    calls = pd.read_parquet(export("parquet", "--region", "halo", "--steps", "2:4") / "calls.parquet")
    assert calls["function"].tolist() == ["MPI_Waitall"] * 6


def test_work_on_a_gpu_keeps_its_launches():
    whole = load(ROOT / "tests/fixtures/gpu-1")
    middle = int(whole.device_work["start_ns"].median())
    trace = Cut(select(whole, Selection(start_ns=middle))).trace
    launched = trace.device_work[trace.device_work["device_call"] != NONE]
    assert 0 < len(launched) < len(whole.device_work)
    assert trace.device_calls["start_ns"][launched["device_call"]].tolist() == launched["launch_ns"].tolist()
