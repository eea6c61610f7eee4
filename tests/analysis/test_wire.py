"""The hidden share between hosts with no calibration, on built traces. Times are microseconds."""

import numpy as np
import pytest
from support.built import KIB, MIB, Job
from support.windows import assert_same_in_windows

from overlaptrace.analysis import links
from overlaptrace.predict import Scenario, predict, prepare
from overlaptrace.read.wire import arrivals

TWO_HOSTS = ["node0", "node1"]
STEP, WORK = 40_000, 20_000
CHUNK, CHUNK_US = 64 * KIB, 500
A_MIB_US = 16 * CHUNK_US


def halo(beside_work, wait, follows=True, steps=5, **facts):
    """1 MiB each way, of which so many chunks cross during the work and the rest in the wait."""
    job = Job(2, TWO_HOSTS, watch="off", **facts)
    for number, rank in enumerate(job.ranks):
        for at in range(100, steps * STEP, STEP):
            requests = [rank.irecv(at, 1 - number, MIB), rank.isend(at + 1, 1 - number, MIB, line=2)]
            looked, looks = at + 2, beside_work if follows else 0
            for look in range(looks):
                rank.wire(looked, looked + CHUNK_US, CHUNK, CHUNK, follows_pause=look == 0)
                looked += CHUNK_US
            rank.wire(looked, at + WORK, *[(beside_work - looks) * CHUNK] * 2, follows_pause=not looks)
            rank.wait(at + WORK, wait, requests, line=3)
            rank.wire(at + WORK, at + WORK + wait, *[(16 - beside_work) * CHUNK] * 2, follows_pause=True)
    return job, steps * STEP


def analysed(folder, *arguments, **options):
    job, end = halo(*arguments, **options)
    return job.analyse(folder, end)


def test_the_rate_and_the_latency_are_learnt_from_the_jobs_own_bytes(tmp_path):
    link = links.between_hosts(analysed(tmp_path, 16, 398, round_trip_us=30).trace)
    assert link.latency_ns == 15_000
    assert (link.times["exchange_ns"].diff() / link.times["bytes"].diff())[1] == pytest.approx(
        500_000 / CHUNK
    )
    assert (link.low, link.high, link.is_calibrated) == (0.95, 1.05, False)


def test_bytes_that_cross_during_the_work_are_hidden_less_the_kernels_part(tmp_path):
    analysis = analysed(tmp_path, 16, 398)
    overlap, paid = analysis.overlap, 400
    assert overlap.hidden_high == pytest.approx(1 - paid / (1.05 * A_MIB_US), abs=0.001)
    # The kernel's work beside the compute is at most as much again as the calls paid.
    assert overlap.hidden_low == pytest.approx(1 - 2 * paid / (0.95 * A_MIB_US), abs=0.001)
    assert overlap.hidden == pytest.approx(1 - paid / (A_MIB_US - paid / 2), abs=0.001)
    assert overlap.basis == "observed"
    assert not any("wide bounds" in note for note in analysis.notes)
    assert analysis.progress["start_transfers"].tolist() == [True, True]


def test_half_of_them_hide_half(tmp_path):
    overlap = analysed(tmp_path, 8, A_MIB_US / 2).overlap
    assert overlap.hidden == pytest.approx(0.5, abs=0.02)
    assert 0.4 < overlap.hidden_low < 0.5 < overlap.hidden_high < 0.52


def test_bytes_that_cross_in_the_wait_hide_nothing_whatever_the_rate(tmp_path):
    analysis = analysed(tmp_path, 0, A_MIB_US)
    assert analysis.trace.arrivals.empty
    assert (analysis.overlap.hidden_low, analysis.overlap.hidden_high) == (0, 0)


def test_with_no_rate_those_beside_the_work_are_as_slow_as_the_rest(tmp_path):
    overlap = analysed(tmp_path, 4, 6000, follows=False).overlap
    assert (overlap.hidden_low, overlap.hidden_high) == (0, pytest.approx(0.25))


@pytest.mark.parametrize(("steps", "command"), [(5, "--calibrate"), (30, "--experiment")])
def test_wide_bounds_name_the_one_command_that_narrows_them(tmp_path, steps, command):
    analysis = analysed(tmp_path, 16, 398, follows=False, steps=steps)
    assert (analysis.overlap.hidden, analysis.overlap.hidden_low) == (None, 0)
    (note,) = (note for note in analysis.notes if "wide bounds" in note)
    assert note.count("--") == 1 and f"overlaptrace run {command}" in note


def test_the_interfaces_rate_is_a_ceiling(tmp_path):
    overlap = analysed(tmp_path, 16, 398, follows=False, interface_megabits=1000).overlap
    assert overlap.hidden_low == pytest.approx(1 - 800 / (MIB / 125), abs=0.001)


def test_connections_that_did_not_carry_the_messages_prove_nothing(tmp_path):
    job = Job(2, TWO_HOSTS, watch="off")
    for number, rank in enumerate(job.ranks):
        requests = [rank.irecv(100, 1 - number, MIB), rank.isend(101, 1 - number, MIB)]
        rank.wait(WORK, 398, requests)
        rank.wire(WORK, WORK + 398, 200, 200)
    assert job.analyse(tmp_path, STEP).overlap.hidden_high > 0.95


def test_windows_give_the_same(tmp_path):
    job, end = halo(8, A_MIB_US / 2, steps=12)
    assert_same_in_windows(job.write(tmp_path, end))


def rates(*trains):
    """Of trains of (microseconds since the last look, chunks), in chunks a millisecond."""
    gap, chunks = np.concatenate(trains).T
    first = np.concatenate([np.arange(len(train)) == 0 for train in trains])
    end = np.cumsum(gap) * 1000
    looks = {"start_ns": end - np.minimum(gap, 100) * 1000, "end_ns": end, "bytes_received": chunks * CHUNK}
    found = arrivals(looks, first)
    return (found["bytes"] / CHUNK / found["duration_ns"] * 1e6).tolist()


def test_idle_time_a_first_burst_and_a_stall_are_no_part_of_the_rate():
    steady = [(500, 1)] * 3
    assert rates([(90_000, 4), *steady], [(70_000, 1), *steady]) == [2, 2]
    assert rates([(90_000, 1), (500, 1), (30_000, 1)]) == []
    assert rates([(9_000, 1)], [(9_000, 1)], [(9_000, 0)]) == []


def rdma(folder, landings, wait, **facts):
    job = Job(2, TWO_HOSTS, rdma=1, **facts)
    for number, rank in enumerate(job.ranks):
        requests = [rank.irecv(100, 1 - number, 8 * MIB), rank.isend(101, 1 - number, 8 * MIB)]
        rank.wait(WORK, wait, requests)
        for landing in landings:
            rank.landed(requests[0], *landing)
    return job.analyse(folder, STEP).overlap


def test_over_rdma_the_buffer_is_the_witness(tmp_path):
    in_wait = rdma(tmp_path / "in wait", [(WORK, WORK + 398)], 398)
    assert (in_wait.hidden_low, in_wait.hidden_high) == (0, 0)
    beside = rdma(tmp_path / "beside", [(102, WORK)], 1)
    assert beside.hidden_low == pytest.approx(1 - 3 / (8 * MIB / 128_000))
    quarter = rdma(tmp_path / "quarter", [(102, WORK, range(4)), (WORK, WORK + 298, range(4, 16))], 298)
    assert (quarter.hidden_low, quarter.hidden_high) == (0, pytest.approx(0.25))


def test_over_rdma_an_unseen_transfer_is_bounded_by_the_ports_alone(tmp_path):
    assert rdma(tmp_path / "unknown", [], 1).hidden_low == 0
    reported = rdma(tmp_path / "reported", [], 1, rdma_megabits=200_000)
    assert reported.hidden_low == pytest.approx(1 - 3 / (8 * MIB / 25_000))


@pytest.mark.parametrize("hosts", [None, TWO_HOSTS])
@pytest.mark.parametrize("memory", ["host", "device"])
@pytest.mark.parametrize("gigabytes_a_second", [100, 900])
@pytest.mark.parametrize("collective", [False, True])
def test_speed_alone_never_raises_the_low_bound(tmp_path, hosts, memory, gigabytes_a_second, collective):
    job, size = Job(2, hosts, watch="off"), 64 * MIB
    for number, rank in enumerate(job.ranks):
        requests = (
            [rank.collective("Iallreduce", 100, 1, size, memory=memory)]
            if collective
            else [
                post(100 + n, 1 - number, size, memory=memory)
                for n, post in enumerate((rank.irecv, rank.isend))
            ]
        )
        rank.wait(WORK, size / gigabytes_a_second / 1000, requests)
    analysis = job.analyse(tmp_path, STEP)
    assert (analysis.overlap.hidden_low or 0, analysis.overlap.hidden or 0) == (0, 0)
    assert memory == "host" or not analysis.progress["start_transfers"].any()


def test_a_rank_that_waits_for_a_busy_peer_takes_nothing_from_what_the_peer_hid(tmp_path):
    job = Job(2, TWO_HOSTS, watch="off")
    for number, rank in enumerate(job.ranks):
        rank.link("inter-node", 0, 0)
        rank.link("inter-node", MIB, A_MIB_US)
        requests = [rank.irecv(100, 1 - number, MIB), rank.isend(101, 1 - number, MIB, line=2)]
        rank.wait(*[(WORK, 398), (1000, WORK - 1000 + 398)][number], requests, line=3)
    analysis = job.analyse(tmp_path, STEP)
    assert analysis.findings[0].kind == "busy-peer"
    assert analysis.breakdowns["rank"].set_index("name")["hidden"]["rank 0"] == pytest.approx(0.95)


def test_predict_takes_the_rate_of_hidden_messages_from_the_wire(tmp_path):
    (link,) = predict(prepare(analysed(tmp_path, 16, 398).trace), Scenario()).traced_links
    assert link.bandwidth_source == "wire"
    assert link.bits_per_second == pytest.approx(8 * CHUNK / CHUNK_US * 1e6, rel=0.15)
