"""What goes into the page, with no browser."""

import dataclasses

import numpy as np
import pytest
from support.built import MIB, Job
from support.threaded import ThreadedJob
from viewer import scenes
from viewer.scenes import COMPUTE_NS, MS, START_UP_NS, TEST_NS

from overlaptrace.analysis import analyse
from overlaptrace.errors import OverlaptraceError
from overlaptrace.render.timeline import opening_window, page, render_timeline
from overlaptrace.render.timeline.caption import caption
from overlaptrace.render.timeline.detail import choose_detail, count_events, cut_of
from overlaptrace.render.timeline.phases import PHASES, STALLED, request_phases
from overlaptrace.render.timeline.strip import STRIP_KINDS, strip_table
from overlaptrace.trace import table

# Of the first step of a one-step halo.
FIRST_SEND, FIRST_RECEIVE = 0, scenes.MESSAGES
TESTS = START_UP_NS + COMPUTE_NS


def drawn(analysis):
    phases = request_phases(analysis.evidence)
    return phases, strip_table(analysis.evidence, phases)


def with_landings(*landings):
    """One step, in which the first receive lands as (since, seen, first word, last word) say."""
    since, seen, first, last = map(np.array, zip(*landings, strict=True))
    times = {"since_ns": since, "seen_ns": seen}
    words = {"words": last - first + 1, "first_word": first, "last_word": last}
    landed = table("landings", operation=FIRST_RECEIVE, **times, **words)
    return analyse(dataclasses.replace(scenes.halo(steps=1), landings=landed))


def bar(analysis, operation):
    phases = drawn(analysis)[0].query("operation == @operation")
    return [(PHASES[row.phase], row.start_ns) for row in phases.itertuples()]


def test_a_message_stalls_moves_and_is_complete_at_both_ends():
    analysis = analyse(scenes.halo(steps=1))
    moves = TESTS + TEST_NS
    expected = [
        ("posted", START_UP_NS),
        ("stalled", START_UP_NS + 10_000),
        ("moving", moves),
        ("complete", moves + TEST_NS - 500),
    ]
    assert bar(analysis, FIRST_RECEIVE + 1) == bar(analysis, FIRST_SEND + 1) == expected


def test_fragments_are_one_move():
    words = [(TESTS + n * 100_000, TESTS + n * 100_000 + 5_000, n, n) for n in range(16)]
    assert bar(with_landings(*words), FIRST_RECEIVE)[2:] == [("moving", TESTS), ("complete", words[-1][1])]


def test_compute_between_landings_is_a_stall():
    analysis = with_landings((START_UP_NS, START_UP_NS + 10_000, 0, 1), (TESTS, TESTS + MS, 2, 15))
    assert [phase for phase, _ in bar(analysis, FIRST_RECEIVE)] == ["moving", "stalled", "moving", "complete"]


def test_a_landing_during_compute_is_hidden_and_its_length_only_a_bound():
    analysis = with_landings((START_UP_NS + 10_000, TESTS, 0, 15))
    assert "stalled" not in dict(bar(analysis, FIRST_RECEIVE))
    moves = drawn(analysis)[0].query("unwitnessed")
    assert moves["operation"].tolist() == [FIRST_SEND, FIRST_RECEIVE]


def test_phases_tile_each_request(halo_analysis):
    phases, operations = drawn(halo_analysis)[0], halo_analysis.trace.operations
    lengths = (phases["end_ns"] - phases["start_ns"]).groupby(phases["operation"]).sum()
    assert lengths.tolist() == (operations["complete_ns"] - operations["post_ns"]).tolist()


def test_the_strip_adds_up_to_the_analysis(halo_analysis):
    strip = drawn(halo_analysis)[1]
    exposed = strip[strip["kind"] != STRIP_KINDS.index("hidden")]
    seconds = (exposed["end_ns"] - exposed["start_ns"]).sum() / 1e9
    assert seconds == pytest.approx(halo_analysis.overlap.exposed_seconds)


def test_a_communication_kernel_is_hidden_where_compute_runs():
    strip = drawn(analyse(scenes.gpu_only()))[1]
    bars = [(STRIP_KINDS[row.kind], row.start_ns, row.end_ns) for row in strip.itertuples()]
    assert bars == [("hidden", 7 * MS, 10 * MS), ("transfer", 10 * MS, 11 * MS)]


def test_a_transfer_during_a_sleep_is_drawn_as_hidden(tmp_path):
    job = ThreadedJob(2)
    job[0].send(1000, 2000, 1, 8 * MIB)
    receive = job[1].irecv(0, 0, 8 * MIB)
    job.main(1).sleeps(100, 9000)
    job[1].landed(receive, 1000, 3000)
    job[1].wait(9000, 1, [receive])
    analysis = job.analyse(tmp_path, 10_000)
    bars = drawn(analysis)[1].query(f"rank == 1 and kind == {STRIP_KINDS.index('hidden')}")
    assert (bars["end_ns"] - bars["start_ns"]).sum() == analysis.costs["hidden_low_ns"].sum() > 0


def test_the_caption_claims_an_order_only_where_one_was_seen(halo_analysis):
    def text(analysis):
        return caption(analysis, drawn(analysis)[0], 1, opening_window(analysis, rank=1))["text"]

    assert text(halo_analysis) == "4 messages, 32 MiB, moved one after another inside MPI_Testall: 8 ms"
    trace = halo_analysis.trace
    together = trace.landings.groupby(np.arange(len(trace.landings)) // scenes.MESSAGES)
    landings = trace.landings.assign(
        since_ns=together["since_ns"].transform("min"), seen_ns=together["seen_ns"].transform("max")
    )
    assert "one after another" not in text(analyse(dataclasses.replace(trace, landings=landings)))


@pytest.mark.parametrize(("most_events", "ranks"), [(100, [0, 1]), (25, [1])])
def test_detail_keeps_to_its_budget_and_to_the_findings(halo_analysis, most_events, ranks):
    trace = halo_analysis.trace
    cut = cut_of(trace, None, None, None)
    detail = choose_detail(halo_analysis, cut, opening_window(halo_analysis), most_events)
    assert (detail.whole, detail.ranks.tolist()) == (False, ranks)
    # Events that straddle a window's edge come on top.
    assert count_events(trace, detail) <= 1.5 * most_events
    assert detail.holds(trace.operations, "post_ns", "complete_ns")[
        list(halo_analysis.findings[0].operations)
    ].all()


def test_data_that_compresses_badly_is_cut_down(halo_analysis, monkeypatch):
    assert "too large to embed" not in render_timeline(halo_analysis, charts=False)
    monkeypatch.setattr(page, "_MOST_EVENT_BYTES", 600)
    assert "too large to embed" in render_timeline(halo_analysis, charts=False)


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ({"ranks": [1, 5]}, "has no rank 5; choose from ranks 0-1"),
        ({"start_ns": 10**12}, "within the trace's 0 s to 580 ms"),
        ({"start_ns": 9, "end_ns": 9}, "holds no time"),
    ],
)
def test_an_empty_cut_is_refused(halo_analysis, cut, message):
    with pytest.raises(OverlaptraceError, match=message):
        render_timeline(halo_analysis, **cut)


def test_a_finding_about_the_number_of_messages_does_not_call_them_stalled(tmp_path):
    job = Job(2)
    for rank in range(2):
        for start in range(0, 20_000, 1000):
            requests = [job[rank].irecv(start + 5 * n, 1 - rank, 8, took=4, tag=n, line=3) for n in range(32)]
            requests += [
                job[rank].isend(start + 160 + 5 * n, 1 - rank, 8, took=4, tag=n, line=4) for n in range(32)
            ]
            job[rank].wait(start + 900, 50, requests, line=6)
    analysis = job.analyse(tmp_path, 20_000)
    assert [finding.kind for finding in analysis.findings] == ["small-messages"]
    assert STALLED not in drawn(analysis)[0]["phase"].to_numpy()


@pytest.mark.parametrize(("slow_steps", "stalled"), [(range(20), 40), ([7], 0)])
def test_timing_alone_shows_a_stall_only_where_it_is_a_habit(tmp_path, slow_steps, stalled):
    job = Job(2, watch="off")
    for step in range(20):
        start, took = step * 20_000, 3000 if step in slow_steps else 2
        job[0].wait(start + 10_000, took, [job[0].isend(start, 1, 8 * MIB, line=3)], line=5)
        job[1].wait(start + 10_000, took, [job[1].irecv(start, 0, 8 * MIB, line=4)], line=5)
    assert (drawn(job.analyse(tmp_path, 400_000))[0]["phase"] == STALLED).sum() == stalled
