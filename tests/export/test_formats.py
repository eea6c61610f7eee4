"""Each export, read back by its format's own tools."""

import collections
import dataclasses
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from export.perfetto_files import read_packets
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as schema
from support.mpis import PROGRAMS, overlaptrace
from support.processes import missing, run
from viewer import scenes

import overlaptrace as package
from overlaptrace.analysis import analyse
from overlaptrace.analysis.run import held_run
from overlaptrace.errors import OverlaptraceError
from overlaptrace.export.otf2 import write_otf2
from overlaptrace.export.parquet import write_parquet
from overlaptrace.export.perfetto import write_perfetto
from overlaptrace.trace import SCHEMA, Frame, Trace, table

Event = schema.TrackEvent
TRAFFIC = PROGRAMS.parent / "export" / "traffic.py"


def otf2_events(anchor):
    """(kind, location, attributes) of each event. Fails on a warning, or on calls that do not nest."""
    if not shutil.which("otf2-print"):
        missing("otf2-print is not installed; Debian has it in otf2-tools")
    printed = run(["otf2-print", "-Werror", "--show-all", anchor])
    assert printed.stderr == ""
    assert not re.search("warning|INVALID", printed.stdout, re.IGNORECASE)
    events = re.findall(
        r"^([A-Z_]+) +(\d+) +(\d+) *(.*)$", printed.stdout.split("=== Events")[1], re.MULTILINE
    )
    stacks, latest = collections.defaultdict(list), collections.defaultdict(int)
    for kind, location, time, attributes in events:
        assert int(time) >= latest[location]
        latest[location] = int(time)
        if kind == "ENTER":
            stacks[location].append(attributes)
        elif kind == "LEAVE":
            assert stacks[location].pop() == attributes
    assert not any(stacks.values())
    return [(kind, int(location), attributes) for kind, location, _, attributes in events]


def otf2_messages(events, kinds):
    """(own location, peer's location, tag, length) of the events of these kinds."""
    pattern = r'(?:Receiver|Sender): \d+ \(".*?" <(\d+)>\).*Tag: (\d+), Length: (\d+)'
    found = ((location, re.search(pattern, text)) for kind, location, text in events if kind in kinds)
    return sorted((location, *map(int, match.groups())) for location, match in found)


def assert_otf2_holds_the_messages(events, trace):
    def listed(*ends):
        return sorted(map(tuple, trace.messages[[*ends, "tag", "bytes"]].to_numpy().tolist()))

    assert otf2_messages(events, ("MPI_SEND", "MPI_ISEND")) == listed("sender", "receiver")
    assert otf2_messages(events, ("MPI_RECV", "MPI_IRECV")) == listed("receiver", "sender")


def perfetto_slices(file):
    """The names of the slices, and the (source, target) packets of each flow. Fails on a broken track."""
    tracks, depth, latest = set(), collections.Counter(), collections.Counter()
    names, sources, targets = collections.Counter(), {}, {}
    for packet in read_packets(file):
        if packet.HasField("track_descriptor"):
            track = packet.track_descriptor
            assert track.uuid not in tracks and (track.HasField("process") or track.parent_uuid in tracks)
            tracks.add(track.uuid)
            continue
        event = packet.track_event
        assert event.track_uuid in tracks and packet.timestamp >= latest[event.track_uuid]
        latest[event.track_uuid] = packet.timestamp
        depth[event.track_uuid] += {Event.TYPE_SLICE_BEGIN: 1, Event.TYPE_SLICE_END: -1}.get(event.type, 0)
        assert depth[event.track_uuid] >= 0
        names[event.name] += 1
        sources |= dict.fromkeys(event.flow_ids, packet)
        targets |= dict.fromkeys(event.terminating_flow_ids, packet)
    assert not any(depth.values())
    assert sources.keys() == targets.keys()
    assert all(sources[flow].timestamp <= targets[flow].timestamp for flow in sources)
    return names, [(sources[flow], targets[flow]) for flow in sources]


def test_a_real_run_in_every_format(mpich, tmp_path):
    folder = tmp_path / "trace"
    mpich.trace(folder, *mpich.build(TRAFFIC))
    trace = package.load(folder)
    assert len(trace.messages) == 14

    def export(kind):
        return overlaptrace("export", folder, "--format", kind, "-o", tmp_path / kind).stdout.strip()

    events = otf2_events(export("otf2"))
    assert_otf2_holds_the_messages(events, trace)
    counts = collections.Counter(kind for kind, _, _ in events)
    assert counts["MPI_REQUEST_CANCELLED"] == 2
    assert counts["NON_BLOCKING_COLLECTIVE_REQUEST"] == counts["NON_BLOCKING_COLLECTIVE_COMPLETE"] == 2
    assert (
        sum(
            kind == "MPI_COLLECTIVE_END" and "BCAST" in text and "Root: 1" in text for kind, _, text in events
        )
        == 2
    )

    export("perfetto")
    assert len(perfetto_slices(tmp_path / "perfetto")[1]) == 14
    export("parquet")
    assert len(pd.read_parquet(tmp_path / "parquet" / "messages.parquet")) == 14


def test_otf2_with_regions_kernels_and_odd_names(tmp_path):
    trace = scenes.hostile()
    anchor = write_otf2(trace, tmp_path / "out" / "halo.otf2")
    events = otf2_events(anchor)
    assert_otf2_holds_the_messages(events, trace)
    entered = [text for kind, _, text in events if kind == "ENTER"]
    assert len(entered) == sum(map(len, (trace.calls, trace.regions, trace.device_calls, trace.device_work)))
    assert sum(f"kernel {scenes.HOSTILE}" in text for text in entered) == 12
    with pytest.raises(OverlaptraceError, match="remove it or choose another"):
        write_otf2(trace, anchor)


def tangled():
    """Rank 1 of three, polling round-robin across the edges of a region and of a sampled frame."""
    return Trace(
        ranks=table("ranks", rank=[1], end_ns=1000),
        lanes=table("lanes", rank=[1], main=True),
        calls=table(
            "calls",
            rank=1,
            lane=0,
            function=["MPI_Test", "MPI_Iprobe"],
            role=["test", "probe"],
            start_ns=[100, 110],
            end_ns=[800, 810],
            count=30,
            busy_ns=200,
            empty=True,
        ),
        regions=table(
            "regions",
            rank=1,
            lane=0,
            name=["poll", "solve"],
            source=["marked", "sampled"],
            start_ns=[400, 50],
            end_ns=[900, 500],
        ),
        hosts=("a", "b", "c"),
    )


def test_overlapping_polls_of_a_subset_of_ranks(tmp_path):
    events = otf2_events(write_otf2(tangled(), tmp_path / "otf2"))
    order = [(kind, text.split('"')[1]) for kind, location, text in events if location == 1]
    assert order == [
        (kind, name) for name in ("MPI_Test", "MPI_Iprobe", "poll") for kind in ("ENTER", "LEAVE")
    ]
    write_perfetto(held_run(tangled()), tmp_path / "out.pftrace")
    names, _ = perfetto_slices(tmp_path / "out.pftrace")
    assert [names[name] for name in ("MPI_Test", "MPI_Iprobe", "poll", "solve")] == [1, 1, 1, 1]


def test_otf2_gives_peers_by_their_place_in_the_communicator(tmp_path):
    trace = scenes.halo(steps=1)
    reverse = table("communicators", name=["reverse"], members=pd.Series([np.array([1, 0])]))
    events = otf2_events(write_otf2(dataclasses.replace(trace, communicators=reverse), tmp_path))
    assert_otf2_holds_the_messages(events, trace)
    assert {text.split(" (")[0] for kind, _, text in events if kind == "MPI_ISEND"} == {"Receiver: 0"}


def test_perfetto_has_a_flow_for_each_message_and_launch(tmp_path):
    trace = scenes.hostile()
    write_perfetto(held_run(trace), tmp_path / "out.pftrace")
    names, flows = perfetto_slices(tmp_path / "out.pftrace")
    assert (names["MPI_Testall"], names["moving"], names[f"region {scenes.HOSTILE}"]) == (48, 96, 12)
    ends = collections.Counter((a.track_event.name, b.track_event.name) for a, b in flows)
    assert ends == {("8 MiB to rank 1", "received"): 48, ("launch", f"kernel {scenes.HOSTILE}"): 12}
    times = sorted([a.timestamp, b.timestamp] for a, b in flows if b.track_event.name == "received")
    assert times == sorted(trace.messages[["sent_ns", "received_ns"]].to_numpy().tolist())


@pytest.mark.parametrize("scene", [scenes.hostile, scenes.gpu_only])
def test_parquet_gives_the_tables_back(scene, tmp_path):
    analysis = analyse(scene())
    write_parquet(analysis, tmp_path)
    for name in SCHEMA:
        original, read = getattr(analysis.trace, name), pd.read_parquet(tmp_path / f"{name}.parquet")
        if name == "sites":
            read["stack"] = [tuple(Frame(**frame) for frame in stack) for stack in read["stack"]]
        pd.testing.assert_frame_equal(read.astype(original.dtypes), original, check_categorical=False)
    findings = pd.read_parquet(tmp_path / "analysis" / "findings.parquet")
    assert findings["kind"].tolist() == [finding.kind for finding in analysis.findings]
    assert json.loads((tmp_path / "trace.json").read_text())["command"] == analysis.trace.command


def test_a_folder_that_is_no_trace_gets_one_message(tmp_path):
    result = overlaptrace("export", tmp_path, "--format", "parquet", "-o", tmp_path / "out", check=False)
    assert result.returncode == 2 and "Traceback" not in result.stderr and str(tmp_path) in result.stderr
    assert not (tmp_path / "out").exists()
