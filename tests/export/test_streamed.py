"""A Perfetto export holds the same however its trace is cut into windows."""

import collections

import pytest
from export.perfetto_files import read_packets
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import TrackEvent
from support.built import MIB, Job
from support.mpis import ROOT
from support.phased import END, phased_job
from support.windows import small_windows

from overlaptrace.analysis import open_run
from overlaptrace.export.perfetto import write_perfetto
from overlaptrace.trace.selection import WHOLE_RUN, Selection
from overlaptrace.workers.pools import local_workers

STRIP = "Hidden and exposed"


def contents(file):
    """Its slices and instants, the two ends of each flow, and the time of each kind in the first track."""
    tracks, stacks = {}, collections.defaultdict(list)
    slices, flows, strip = collections.Counter(), collections.defaultdict(list), collections.Counter()
    latest = collections.defaultdict(int)
    for packet in read_packets(file):
        if packet.HasField("track_descriptor"):
            own = packet.track_descriptor
            tracks[own.uuid] = own.parent_uuid, own.name, own.uuid
        if not packet.HasField("track_event"):
            continue
        event, time = packet.track_event, packet.timestamp
        track = tracks[event.track_uuid]
        if not track[1].startswith("Launches"):
            assert time >= latest[track]
            latest[track] = time
        for end, numbers in enumerate((event.flow_ids, event.terminating_flow_ids)):
            for number in numbers:
                flows[number].append((end, track[:2], time))
        arguments = tuple((a.name, getattr(a, a.WhichOneof("value"))) for a in event.debug_annotations)
        if event.type != TrackEvent.TYPE_SLICE_END:
            stacks[track].append((event.name, arguments, time))
        if event.type != TrackEvent.TYPE_SLICE_BEGIN:
            name, arguments, start = stacks[track].pop()
            if track[1] == STRIP:
                strip[track[:2], name] += time - start
            else:
                slices[track[:2], name, arguments, start, time] += 1
    assert not any(stacks.values())
    return slices, sorted(map(sorted, flows.values())), strip


def whole_and_cut(folder, file, selection=WHOLE_RUN, margin=1.0):
    write_perfetto(run := open_run(folder, selection), file)
    whole = contents(file)
    with small_windows(int(run.load.records_before(2**62) / 6), margin), local_workers(2) as workers:
        write_perfetto(run := open_run(folder, selection, workers), file)
    assert len(run.spans) > 1
    return whole, contents(file)


@pytest.mark.parametrize("part", [WHOLE_RUN, Selection(125_000_000, 175_000_000), Selection(region="halo")])
def test_a_built_run(tmp_path, part):
    whole, cut = whole_and_cut(phased_job().write(tmp_path / "trace", END), tmp_path / "out", part)
    assert cut == whole


@pytest.mark.parametrize("fixture", ["format-2", "format-3", "gpu-1", "threads-1"])
def test_a_recorded_run(tmp_path, fixture):
    whole, cut = whole_and_cut(ROOT / "tests/fixtures" / fixture, tmp_path / "out")
    # A window cannot tell that the other end of a message lay in the stretch that format-3 has left out.
    assert {name for _, name, *_ in cut[0] - whole[0]} <= {"received"} and not whole[0] - cut[0]
    assert [ends for ends in cut[1] if len(ends) > 1] == whole[1]
    assert cut[2] == pytest.approx(whole[2], rel=0.01)


def test_a_message_and_a_request_that_outlast_many_windows(tmp_path):
    job = Job(2)
    sender, receiver = job.ranks
    sender.wait(20, 5, [sender.isend(10, 1, 8, tag=1)])
    slow = receiver.irecv(10, 0, MIB, tag=2)
    for at in range(100, 30_000, 100):
        for number, rank in enumerate(job.ranks):
            rank.wait(at + 50, 5, [rank.irecv(at, 1 - number, 8), rank.isend(at + 2, 1 - number, 8)])
    sender.wait(30_010, 50, [sender.isend(30_000, 1, MIB, tag=2)])
    receiver.wait(30_010, 60, [slow, receiver.irecv(30_000, 0, 8, tag=1)])
    whole, cut = whole_and_cut(job.write(tmp_path / "trace", 30_200), tmp_path / "out", margin=0.1)
    assert len(cut[1]) == 600 and cut[:2] == whole[:2]


def test_a_selection_keeps_the_requests_that_span_it(tmp_path):
    job = Job(2)
    for number, rank in enumerate(job.ranks):
        completed, _pending = (rank.irecv(10 + tag, 1 - number, 4096, tag=tag) for tag in (1, 2))
        for at in range(100, 30_000, 100):
            rank.wait(at + 50, 5, [rank.irecv(at, 1 - number, 8), rank.isend(at + 2, 1 - number, 8)])
        rank.send(30_000, 5, 1 - number, 4096, tag=1)
        rank.wait(30_010, 5, [completed])
    folder = job.write(tmp_path / "trace", 30_200)
    start_ns = int(open_run(folder).trace.ranks["start_ns"].min()) + 10_000_000
    whole, cut = whole_and_cut(folder, tmp_path / "out", Selection(start_ns, start_ns + 10_000_000), 0.1)
    for slices, _, _ in (whole, cut):
        assert sum(count for (_, name, *_), count in slices.items() if name.startswith("4 KiB from")) == 4
