"""The replay's model on built traces with exact answers. Times are microseconds."""

from dataclasses import replace

import pytest
from predict.runs import MIB_A_MS, TWO_HOSTS, calibrated, halo, loaded, near, rdma, takes
from support.built import KIB, MIB, Job

from overlaptrace.errors import Inconclusive
from overlaptrace.predict import Scenario, predict, prepare
from overlaptrace.predict.model import TCP_PAYLOAD
from overlaptrace.probe.results import EagerLimit, Link, Probe, System


def probe_of(scope, latency_us, eager_limit=None):
    links = [Link(scope, 8, latency_us * 1e-6, latency_us * 1e-6)]
    limits = [EagerLimit(scope, eager_limit, False)] if eager_limit else []
    return Probe(System("", "", "", [], "", "", {}), links=links, eager_limits=limits)


def ping_pong(job, rounds, flight):
    for turn in range(2 * rounds):
        sender, at = turn % 2, turn * (flight + 1)
        job[sender].send(at, 1, 1 - sender, 8)
        since = max(at - flight, 0)
        job[1 - sender].recv(since, at + flight + 1 - since, sender, 8, line=2)
    return job


def test_each_message_in_a_chain_pays_the_latency(tmp_path):
    trace = loaded(ping_pong(Job(2), 5, flight=2), tmp_path, 30, 28)
    assert takes(trace) == pytest.approx(30)
    assert takes(trace, latency_seconds=50e-6) == pytest.approx(10 * 51)
    assert takes(trace, ideal=True) == 0


def test_waits_come_from_the_model_and_not_from_the_recording(tmp_path):
    trace = loaded(ping_pong(Job(2), 5, flight=2), tmp_path, 30, 28)
    result = predict(prepare(trace, probe_of("intra-node", 40)), Scenario())
    assert result.measured_seconds == pytest.approx(30e-6)
    assert result.predicted_seconds == pytest.approx(400e-6)
    assert result.low_seconds <= result.measured_seconds + 1e-12
    assert "fits this trace poorly" in result.assumptions[-1]


def test_like_messages_take_their_mean_time(tmp_path):
    job = Job(2)
    for at, copy, tag in ((0, 1000, 0), (10_000, 3000, 1)):
        job[0].send(at, copy, 1, MIB, tag=tag)
        job[1].recv(at, copy, 0, MIB, tag=tag)
    base = prepare(loaded(job, tmp_path, 13_000))
    waits = (base.fitted.times.end - base.fitted.times.start)[base.graph.steps.call >= 0]
    assert waits / 1000 == pytest.approx([2000] * 4, abs=10)


@pytest.mark.parametrize(("size", "latencies"), [(KIB, 1), (MIB, 3)])
def test_a_rendezvous_pays_the_latency_three_times(tmp_path, size, latencies):
    job = Job(2)
    job[0].send(0, 1 if size == KIB else 100, 1, size)
    job[1].recv(0, 100, 0, size)
    trace = loaded(job, tmp_path, 1 if size == KIB else 100, 100)
    assert takes(trace, latency_seconds=2e-3) - takes(trace, latency_seconds=1e-3) == near(
        1000 * latencies, 0.01
    )


@pytest.mark.parametrize(("limit", "length"), [(None, 4000), (100, 12_000)])
def test_only_a_rendezvous_waits_for_its_receive(tmp_path, limit, length):
    """The receive is posted at 4000. An eager message is there by then; else two more flights follow."""
    job = Job(3)
    job[2].send(0, 1, 1, 8)
    job[1].recv(0, 2, 2, 8)
    job[1].recv(2, 3, 0, KIB, line=2)
    job[0].send(2, 1, 1, KIB)
    trace = loaded(job, tmp_path, 1003, 5, 1)
    probe = probe_of("intra-node", 1, limit)
    assert takes(trace, probe, latency_seconds=4e-3) == near(length, 6)


def test_a_send_that_went_ahead_of_its_receive_is_eager_at_any_size_or_the_ranks_would_deadlock(tmp_path):
    job = Job(2)
    for rank in (0, 1):
        job[rank].send(0, 50, 1 - rank, 64 * KIB)
        job[rank].recv(60, 40, 1 - rank, 64 * KIB, line=2)
    trace = loaded(job, tmp_path, 100)
    assert takes(trace) == near(100)

    base = prepare(trace)
    model = base.fitted.model
    with pytest.raises(Inconclusive, match="ranks 0-1 would wait for ever"):
        base.length_ns(replace(model, protocols=replace(model.protocols, eager=~model.protocols.eager)))


@pytest.mark.parametrize(("hosts", "length"), [("abcd", 4000), ("aacd", 8000), ("abcc", 8000)])
def test_messages_that_share_a_link_share_its_rate(tmp_path, hosts, length):
    job = rdma(4, list(hosts))
    for sender in (0, 1):
        job[sender].send(0, 100, sender + 2, 4 * MIB)
        job[sender + 2].recv(0, 100, sender, 4 * MIB)
    assert takes(loaded(job, tmp_path, 100), bits_per_second=MIB_A_MS) == near(length)


def test_the_two_directions_of_a_link_are_apart(tmp_path):
    trace = loaded(halo(rdma(2)), tmp_path, 38_000)
    assert takes(trace) == near(38_000, 80)
    assert takes(trace, bits_per_second=MIB_A_MS / 2) == near(46_000)
    assert takes(trace, bits_per_second=MIB_A_MS / 2, progress="perfect") == near(30_000)
    assert takes(trace, bits_per_second=MIB_A_MS / 5, progress="perfect") == near(40_000)


def test_on_one_host_progress_only_moves_the_copy(tmp_path):
    trace = loaded(halo(Job(2)), tmp_path, 38_000)
    assert takes(trace, progress="perfect") == near(38_000)
    assert takes(trace, progress="offloaded") == near(30_000)
    short_work = loaded(halo(Job(2), work=2000), tmp_path / "short", 10_000)
    assert takes(short_work, progress="perfect") == near(10_000)
    assert takes(short_work, progress="offloaded") == near(8000)


def test_a_calibrated_trace_shows_how_much_a_socket_moves_by_itself(tmp_path):
    """8 MiB take 64 ms, and 48 of them are left after the work: 2 MiB had crossed."""
    job = calibrated(halo(Job(2, TWO_HOSTS), work=100_000, transfer=48_000, post=800), 10, 8000)
    base = prepare(loaded(job, tmp_path, 148_000))
    assert base.fitted.model.network.buffer_bytes == pytest.approx(2 * MIB, rel=0.02)
    half = MIB_A_MS / 16 / TCP_PAYLOAD
    result = predict(base, Scenario(bits_per_second=half))
    assert result.predicted_seconds * 1e6 == near(100_000 + 6 * 16_000, 700)
    assert result.low_seconds < result.predicted_seconds < result.high_seconds
    assert [link.bandwidth_source for link in (*result.traced_links, *result.predicted_links)] == [
        "calibration",
        "given",
    ]


def test_a_rendezvous_over_tcp_moves_nothing_during_the_work(tmp_path):
    trace = loaded(halo(Job(2, TWO_HOSTS), work=100_000, transfer=64_000), tmp_path, 164_000)
    (link,) = predict(prepare(trace), Scenario()).traced_links
    assert (link.bits_per_second, link.bandwidth_source) == (
        pytest.approx(MIB_A_MS / 8 / TCP_PAYLOAD, rel=0.01),
        "trace",
    )
    assert takes(trace, bits_per_second=MIB_A_MS / 4 / TCP_PAYLOAD) == near(132_000, 10)


def test_a_link_that_never_held_anyone_up_has_no_known_rate(tmp_path):
    job = halo(Job(2, TWO_HOSTS), work=20_000, transfer=300, size=MIB, post=200)
    trace = loaded(job, tmp_path, 20_300)
    result = predict(prepare(trace), Scenario())
    assert result.traced_links[0].bits_per_second is None
    assert result.predicted_seconds * 1e6 == near(20_300, 50)
    assert takes(trace, bits_per_second=MIB_A_MS / 50 / TCP_PAYLOAD) == near(50_000, 10)


def test_a_wait_that_is_as_slow_as_the_post_is_a_copy_and_no_slow_link(tmp_path):
    job = halo(Job(2, TWO_HOSTS), work=20_000, transfer=2500, size=2 * MIB, post=2500)
    trace = loaded(job, tmp_path, 22_500)
    assert predict(prepare(trace), Scenario()).traced_links[0].bits_per_second is None
    assert takes(trace) == near(22_500, 50)
    assert takes(trace, bits_per_second=10 * MIB_A_MS) == near(22_500, 50)


def test_a_post_that_packs_says_nothing_of_a_contiguous_receive(tmp_path):
    job = Job(2, TWO_HOSTS)
    for rank in (0, 1):
        receive = job[rank].irecv(0, 1 - rank, 2 * MIB)
        send = job[rank].isend(1, 1 - rank, 2 * MIB, took=10_000, vector=(4, 128))
        job[rank].wait(10_100, 16_800, [receive, send])
        job[rank].landed(receive, 10_100, 26_900)
    trace = loaded(calibrated(job, 20, 8400), tmp_path, 26_900)
    assert takes(trace, bits_per_second=10 * MIB_A_MS) == near(10_100 + 0.4e-3 * 2 * MIB, 20)


def test_a_spinning_test_loop_is_one_wait(tmp_path):
    job = rdma(2)
    job[0].send(0, 8000, 1, 8 * MIB)
    receive = job[1].irecv(0, 0, 8 * MIB)
    job[1].polls(1, 3999, 10_000, 3000, spin=990, line=7)
    job[1].polls(4050, 3949, 10_000, 3000, spin=940, line=7)
    job[1].test(7999, 1, [receive], line=7)
    assert takes(loaded(job, tmp_path, 8000), bits_per_second=4 * MIB_A_MS) == near(2000)


def test_polls_between_work_go_on_while_a_slower_message_moves(tmp_path):
    job = rdma(2)
    job[0].send(0, 8000, 1, 8 * MIB)
    receive = job[1].irecv(0, 0, 8 * MIB)
    for at in range(100, 8100, 100):
        job[1].test(at, 1, [receive] * (at == 8000), line=7)
    result = predict(prepare(loaded(job, tmp_path, 8000, 20_000)), Scenario(bits_per_second=MIB_A_MS / 2))
    assert result.predicted_seconds * 1e6 == near(20_000)
    # If the rest of the work needed the data, it could start only at 16 ms.
    assert result.high_seconds * 1e6 > 28_000


@pytest.mark.parametrize(("function", "root", "length"), [("Allreduce", -1, 3000), ("Bcast", 0, 2000)])
def test_a_collective_waits_as_mpi_defines_it(tmp_path, function, root, length):
    """Four hosts take two rounds. Rank 3 comes at 1000, and only an Allreduce waits for it."""
    job = Job(4)
    ends = []
    for rank in range(4):
        at = 1000 * (rank == 3)
        ends.append(1001 if root < 0 or rank == 3 else 1)
        job[rank].collective(function, at, ends[-1] - at, 8, root=root)
    trace = loaded(job, tmp_path, *ends)
    assert takes(trace, latency_seconds=1e-3) == near(length)


def test_the_range_allows_for_a_collective_that_goes_up_and_down(tmp_path):
    job = Job(4)
    for rank in range(4):
        job[rank].collective("Allreduce", 0, 1, 8)
    result = predict(prepare(loaded(job, tmp_path, 1)), Scenario(latency_seconds=1e-3))
    assert (result.predicted_seconds * 1e6, result.high_seconds * 1e6) == (near(2000), near(4000))


def test_neighbours_pay_the_latency_once(tmp_path):
    job = Job(8)
    for rank in range(8):
        job[rank].collective("Neighbor_alltoall", 0, 1, 8)
    assert takes(loaded(job, tmp_path, 1), latency_seconds=1e-3) == near(1000)


def test_the_range_allows_for_an_eager_limit_that_does_not_show(tmp_path):
    job = Job(2)
    job[0].send(0, 10, 1, 32 * KIB)
    job[1].recv(0, 10, 0, 32 * KIB)
    result = predict(prepare(loaded(job, tmp_path, 10)), Scenario(latency_seconds=1e-3))
    assert (result.low_seconds * 1e6, result.predicted_seconds * 1e6) == (near(1010), near(3010))


def test_the_range_allows_for_a_main_thread_that_only_waited(tmp_path):
    job = rdma(2)
    for rank in (0, 1):
        job[rank].collective("Barrier", 0, 1)
        job[rank].thread().collective("Allreduce", 101, 4000, 4 * MIB, line=2)
        job[rank].collective("Barrier", 4111, 1, line=3)
    result = predict(prepare(loaded(job, tmp_path, 4112)), Scenario(ideal=True))
    assert (result.low_seconds * 1e6, result.predicted_seconds * 1e6) == (near(110, 15), near(4110))


def test_the_main_thread_waits_for_a_helper_that_has_become_slower(tmp_path):
    job = rdma(2)
    for rank in (0, 1):
        job[rank].collective("Barrier", 0, 1)
        job[rank].thread().collective("Allreduce", 101, 4000, 4 * MIB, line=2)
        job[rank].collective("Barrier", 10_000, 1, line=3)
    trace = loaded(job, tmp_path, 10_001)
    assert takes(trace, bits_per_second=MIB_A_MS / 2) == near(10_001)
    assert takes(trace, bits_per_second=MIB_A_MS / 4) == near(16_101, 50)


def test_time_off_the_cpu_is_kept_once_for_both_ends(tmp_path):
    job = Job(2)
    for step in range(5):
        at, stall = 10_000 * step, 4000 * (step == 2)
        send, receive = job[0].isend(at, 1, MIB), job[1].irecv(at, 0, MIB)
        job[0].wait(at + 1, 500 + stall, [send])
        job[1].wait(at + 1, 500 + stall, [receive], cpu=500)
    result = predict(prepare(loaded(job, tmp_path, 50_000)), Scenario(progress="offloaded"))
    assert result.replayed_seconds * 1e6 == near(50_000, 20)
    assert (
        "The 4% of the run that calls lost to a nap or for want of a CPU is kept as recorded."
        in result.assumptions
    )
