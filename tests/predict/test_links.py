"""Links that many messages share, on built traces. Times are microseconds."""

import pytest
from predict.runs import MIB_A_MS, calibrated, loaded, near, rdma, takes
from support.built import KIB, MIB, Job

from overlaptrace.predict import Scenario, predict, prepare
from overlaptrace.predict.replay import simulate
from overlaptrace.predict.scenario import applied

# At this many bits a second, 8 KiB take 100 microseconds.
SLOW = 8 * 8 * KIB * 10_000


def small_exchange(job):
    """Fifty messages of 8 KiB each way, over a link of the SLOW rate."""
    for rank in (0, 1):
        job[rank].collective("Barrier", 0, 10)
        requests = [job[rank].irecv(10 + n, 1 - rank, 8 * KIB) for n in range(50)]
        requests += [job[rank].isend(60 + n, 1 - rank, 8 * KIB, line=2) for n in range(50)]
        job[rank].wait(110, 4960, requests, line=3)
    return job


@pytest.mark.parametrize("job", [rdma(2), calibrated(rdma(2), 9, 12_800)], ids=["trace", "calibration"])
def test_small_messages_fill_a_link_by_their_number(tmp_path, job):
    trace = loaded(small_exchange(job), tmp_path, 5070)
    result = predict(prepare(trace), Scenario())
    (link,) = result.traced_links
    assert link.bits_per_second == pytest.approx(SLOW, rel=0.01)
    assert link.latency_seconds * 1e6 == near(9)
    assert result.replayed_seconds * 1e6 == near(5070, 10)
    assert takes(trace, bits_per_second=2 * SLOW) == near(2570, 10)
    assert takes(trace, bits_per_second=SLOW / 2) == near(10_070, 10)


def sparse_messages(job):
    """Ten times, 8 KiB take 10 microseconds and an empty answer as long; then the ranks work."""
    for at in range(0, 10_000, 1000):
        job[0].send(at, 1, 1, 8 * KIB)
        job[1].recv(at, 10, 0, 8 * KIB)
        job[1].send(at + 10, 1, 0, 0, line=2)
        job[0].recv(at + 1, 19, 1, 0, line=2)
    return job


def test_messages_that_beat_the_rate_show_a_burst(tmp_path):
    trace = loaded(sparse_messages(calibrated(rdma(2), 9, 12_800)), tmp_path, 10_000)
    assert takes(trace) == near(10_000, 20)


def test_without_the_traced_rate_the_answer_says_so_and_allows_for_no_change(tmp_path):
    result = predict(
        prepare(loaded(sparse_messages(rdma(2)), tmp_path, 10_000)), Scenario(bits_per_second=SLOW)
    )
    assert (result.low_seconds * 1e6, result.predicted_seconds * 1e6) == (near(10_000, 30), near(11_000, 30))
    assert any("does not show the rate" in line for line in result.assumptions)


def incast(folder, senders, size_of):
    job = rdma(senders + 1)
    receives = [job[0].irecv(sender, sender, size_of(sender)) for sender in range(1, senders + 1)]
    job[0].wait(440, 560, receives, line=2)
    for sender in range(1, senders + 1):
        job[sender].send(450, 550, 0, size_of(sender), line=3)
    return loaded(job, folder, 1000)


def test_an_incast_takes_the_sum_of_its_messages(tmp_path):
    trace = incast(tmp_path, 32, lambda sender: sender * MIB)
    assert takes(trace, bits_per_second=MIB_A_MS) == pytest.approx(528_450, rel=0.02)


def test_a_crowded_link_is_not_shared_out_afresh_for_every_transfer(tmp_path):
    """Every new share plans an event for each user, which would make 400 for each of these messages."""
    base = prepare(incast(tmp_path, 400, lambda sender: (400 + sender) * 4 * KIB))
    model = applied(base.graph, base.fitted.model, Scenario(bits_per_second=MIB_A_MS))
    assert base.length_ns(model) / 1e6 == pytest.approx(sum(range(401, 801)) / 256, rel=0.02)
    assert simulate(base.graph, model)["event_count"] < 60 * 400


def test_a_small_send_that_waits_for_its_receive_says_nothing_of_the_link_meanwhile(tmp_path):
    job = Job(2, ["node0", "node1"])
    for at in range(0, 60_000, 6000):
        job[0].send(at + 1000, 4850, 1, 12_000)
        job[1].recv(at + 5800, 120, 0, 12_000)
        for rank, since in enumerate((5850, 5920)):
            job[rank].collective("Barrier", at + since, 5930 - since)
    assert abs(prepare(job.load(tmp_path, 60_000)).error) < 0.05
