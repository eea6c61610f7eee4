"""Clock alignment, on built traces whose true clocks are known. Times are microseconds."""

import numpy as np
import pytest
from support.built import EPOCH, Job

from overlaptrace.analysis import analyse
from overlaptrace.read.format import Op
from overlaptrace.render.report_json import report

HOUR_NS = 3600 * 10**9


def message(job, random, at, sender, receiver):
    job[sender].send(at, 2, receiver, 8)
    job[receiver].recv(at - 5, 5 + random.uniform(10, 200), sender, 8)


def errors_ns(trace):
    """How far each rank's calls lie from their true times, taking rank 0's first call as right."""
    calls = trace.calls[trace.calls["function"].isin(["MPI_Init", "MPI_Finalize"])]
    ends = calls.groupby("rank")["end_ns"].agg(["first", "last"]).to_numpy()
    return abs(ends - ends[0]).max(axis=1)


@pytest.mark.parametrize("seed", range(12))
def test_offset_and_drift_are_found_within_the_stated_bound(tmp_path, seed):
    random = np.random.default_rng(seed)
    hosts = [f"node{number}" for number in range(random.integers(2, 6))]
    clocks = {
        host: (int(random.integers(-EPOCH // 2, HOUR_NS)), random.uniform(-1e-4, 1e-4)) for host in hosts[1:]
    }
    job, at = Job(len(hosts), hosts, clocks), 100
    for _ in range(40):
        for rank in range(len(hosts)):
            for pair in ((rank, (rank + 1) % len(hosts)), ((rank + 1) % len(hosts), rank)):
                message(job, random, at, *pair)
                at += 25_000
    trace = job.load(tmp_path, at)
    assert (errors_ns(trace) <= trace.ranks["clock_error_ns"] + 5).all()
    assert trace.ranks["clock_error_ns"].max() < 200_000 * (len(hosts) - 1)
    assert report(analyse(trace))["messages"]["received_before_sent"] == 0
    assert trace.ranks["clock_drift"][1:].tolist() == pytest.approx(
        [drift for _, drift in clocks.values()], abs=3e-5
    )


def test_collectives_alone_tie_the_clocks_even_after_a_crash(tmp_path):
    job = Job(2, ["node0", "node1"], {"node1": (HOUR_NS, 1e-4)})
    for step in range(1, 50):
        for rank in (0, 1):
            job[rank].collective("Allreduce", 100_000 * step + 7 * rank, 30, 8)
    job[0].collective("Allreduce", 5_000_000, None, 8)
    ranks = job.load(tmp_path, None).ranks
    assert ranks["ended"].tolist() == ["unfinished"] * 2
    assert abs(ranks["clock_offset_ns"][1] - HOUR_NS) <= ranks["clock_error_ns"][1] < 50_000


def test_one_way_traffic_leaves_the_error_unknown_but_keeps_the_order(tmp_path):
    job = Job(2, ["node0", "node1"], {"node1": (HOUR_NS, -1e-4)})
    for step in range(1, 20):
        message(job, np.random.default_rng(step), 1_000_000 * step, 0, 1)
    analysis = job.analyse(tmp_path, 20_000_000)
    assert report(analysis)["clock_error_seconds"] is None
    assert report(analysis)["messages"]["received_before_sent"] == 0
    assert any("clock of rank 1" in note for note in analysis.notes)


def test_ranks_of_one_host_share_a_clock(tmp_path):
    assert report(Job(2).analyse(tmp_path, 100))["clock_error_seconds"] == 0


def test_a_landing_bounds_a_clock_more_closely_than_the_end_of_its_receive(tmp_path):
    def error_ns(is_watched):
        job = Job(2, ["node0", "node1"], clocks={"node1": (10**9, 0.0)})
        for at in range(100, 100_000, 10_000):
            job[0].send(at, 10, 1, 1 << 20)
            job[1].wait(at + 8000, 10, [request := job[1].irecv(at, 0, 1 << 20)])
            if is_watched:
                job[1].landed(request, at + 1, at + 200)
            job[1].send(at + 9000, 1, 0, 8)
            job[0].recv(at + 9000, 20, 1, 8)
        return job.load(tmp_path / str(is_watched), 100_000).ranks["clock_error_ns"][1]

    assert error_ns(True) < 200_000 < 3_000_000 < error_ns(False)


@pytest.mark.parametrize(("function", "is_tight"), [("Ssend", True), ("Send", False)])
def test_a_synchronous_send_bounds_the_clocks_from_both_sides(tmp_path, function, is_tight):
    job = Job(2, ["node0", "node1"], {"node1": (HOUR_NS, 0.0)})
    for at in range(1000, 100_000, 10_000):
        job[0].call(function, "blocking", at, 5020)
        job[0].operation(Op.SEND, 1, 0, 8, False)
        job[1].recv(at + 5000, 5, 0, 8)
        job[0].send(at + 6000, 1, 1, 8)
        job[1].recv(at + 5500, 520, 0, 8)
    assert (job.load(tmp_path, None).ranks["clock_error_ns"][1] < 50_000) == is_tight
