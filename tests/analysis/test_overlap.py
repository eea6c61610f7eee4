"""Exposed time and overlap, on built traces. Times are microseconds."""

import numpy as np
import pytest
from support.built import KIB, MIB, Job

import overlaptrace
from overlaptrace.analysis import analyse
from overlaptrace.render.report_json import report
from overlaptrace.render.terminal import print_report
from overlaptrace.render.verdict import headline

US = 1e-6
TWO_HOSTS = ["node0", "node1"]


def exchange(job, wait_at, wait_takes, size=MIB, landed=None):
    """Both ranks post at 100, and wait at `wait_at`."""
    for rank in (0, 1):
        receive = job[rank].irecv(100, 1 - rank, size, line=1)
        send = job[rank].isend(101, 1 - rank, size, line=2)
        job[rank].wait(wait_at, wait_takes, [receive, send], line=3)
        job[rank].landed(receive, *(landed or (wait_at, wait_at + wait_takes)))
    return job


def calibrate(job, scope, microseconds_a_mib):
    job[0].link(scope, 0, 0)
    job[0].link(scope, MIB, microseconds_a_mib)
    return job


def test_a_late_send_is_waiting_and_the_rest_is_transfer(tmp_path):
    job = Job(2)
    job[0].send(600, 201, to=1, size=MIB)
    job[1].recv(100, 701, source=0, size=MIB)
    overlap = job.analyse(tmp_path, 1000).overlap
    assert overlap.waiting_seconds == pytest.approx(500 * US)
    assert overlap.transfer_seconds == pytest.approx(400 * US)
    assert overlap.overhead_seconds == pytest.approx(2 * US)
    assert overlap.exposed_seconds == pytest.approx(902 * US)
    assert (overlap.apparent, overlap.hidden, overlap.hidden_low, overlap.hidden_high) == (0, 0, 0, 0)


def test_bytes_that_land_inside_wait_look_overlapped_and_are_not(tmp_path):
    analysis = exchange(Job(2), 9800, 300).analyse(tmp_path, 11000)
    assert analysis.overlap.apparent == pytest.approx(9698 / 10000)
    assert analysis.overlap.hidden == 0
    assert analysis.overlap.hidden_high < 0.01
    assert headline(analysis).startswith("Communication looks overlapped, but is not.")


def test_bytes_that_land_during_compute_are_hidden(tmp_path):
    analysis = exchange(Job(2), 9800, 1, size=8 * MIB, landed=(102, 9800)).analyse(tmp_path, 11000)
    # Not even at 128 GB/s would 8 MiB take less than 66 µs, of which 3 µs were paid.
    assert analysis.overlap.hidden_low == pytest.approx(1 - 3 / (8 * MIB / 128_000), abs=0.001)
    assert analysis.overlap.hidden > 0.99
    assert analysis.findings == ()
    assert analysis.progress["start_transfers"].tolist() == [True, True]


def test_a_send_that_its_receiver_pulls_is_hidden_from_the_sender_alone(tmp_path):
    job = Job(2)
    job[0].wait(5000, 1, [job[0].isend(100, 1, MIB)])
    job[1].recv(100, 300, source=0, size=MIB)
    assert job.analyse(tmp_path, 6000).overlap.hidden == pytest.approx(0.5, abs=0.01)


def test_between_hosts_a_cheap_wait_gives_no_figure_until_the_link_is_known(tmp_path):
    analysis = exchange(Job(2, TWO_HOSTS), 20000, 398).analyse(tmp_path / "plain", 21000)
    assert analysis.overlap.hidden is None
    assert analysis.overlap.hidden_low == 0
    assert analysis.overlap.hidden_high > 0.95
    assert any("--calibrate" in note for note in analysis.notes)
    assert analysis.findings == ()

    job = calibrate(exchange(Job(2, TWO_HOSTS), 20000, 398), "inter-node", 8000)
    analysis = job.analyse(tmp_path / "calibrated", 21000)
    assert analysis.overlap.hidden == pytest.approx(1 - 400 / 8000, abs=0.002)
    assert analysis.overlap.basis == "calibrated"
    assert analysis.progress["start_transfers"].tolist() == [True, True]


def test_no_more_is_hidden_than_there_was_compute(tmp_path):
    job = calibrate(exchange(Job(2, TWO_HOSTS), 1102, 998), "inter-node", 8000)
    assert job.analyse(tmp_path, 3000).overlap.hidden_high == pytest.approx(0.5, abs=0.01)


def test_a_nonblocking_collective_gets_a_figure(tmp_path):
    job = calibrate(Job(2, TWO_HOSTS), "inter-node", 8000)
    for rank in (0, 1):
        job[rank].wait(20000, 1999, [job[rank].collective("Iallreduce", 100, 1, MIB)])
    assert job.analyse(tmp_path, 23000).overlap.hidden == pytest.approx(0.75, abs=0.002)


def test_a_blocking_collective_on_a_helper_thread_is_hidden_by_the_main_one(tmp_path):
    job = Job(2)
    for rank in (0, 1):
        job[rank].thread().collective("Allreduce", 100, 1000, 4 * MIB)
        job[rank].call("Comm_rank", "local", 850, 500)  # in MPI, so not computing
    overlap = job.analyse(tmp_path, 2000).overlap
    # Each rank: 250 µs of the collective, and the 250 µs of the local call that follow it.
    assert overlap.exposed_seconds == pytest.approx(1000 * US)
    assert overlap.hidden == pytest.approx(0.75)


def test_another_thread_computes_only_inside_a_region(tmp_path):
    job = Job(2)
    for rank in (0, 1):
        job[rank].collective("Allreduce", 100, 1000, 4 * MIB)
        job[rank].thread().region("stencil", 500, 900)
    assert job.analyse(tmp_path, 2000).overlap.exposed_seconds == pytest.approx(1200 * US)


def test_folded_polls_count_their_spinning_but_not_the_work_between_them(tmp_path):
    def exposed(spin):
        job = Job(1)
        job[0].polls(100, span=1000, count=100, busy=30, spin=spin, line=1)
        job[0].polls(105, span=1000, count=100, busy=20, spin=spin, line=2)
        return job.analyse(tmp_path / str(spin), 2000).overlap.exposed_seconds

    assert exposed(0) == pytest.approx(50 * US)
    assert exposed(400) == pytest.approx(850 * US)


def test_an_idle_listener_does_not_make_blocking_code_look_overlapped(tmp_path):
    job = Job(2)
    listener = job[1].irecv(10, 0, 4, tag=9)
    job[0].send(5000, 500, 1, MIB)
    job[1].recv(5000, 500, 0, MIB)
    job[0].send(9000, 1, 1, 4, tag=9)
    job[1].wait(9000, 2, [listener])
    assert job.analyse(tmp_path, 9500).overlap.apparent == 0


def test_no_communication_is_null_and_not_zero(tmp_path):
    analysis = Job(2).analyse(tmp_path, 1000)
    figures = report(analysis)["overlap"]
    assert [figures[key] for key in ("apparent", "hidden", "hidden_low", "hidden_high")] == [None] * 4
    assert headline(analysis) == "No communication was recorded."


def test_a_trace_with_a_gap_gives_no_figure(tmp_path):
    folder = exchange(Job(2), 9800, 300).write(tmp_path, 11000)
    next(folder.glob("rank1.*")).unlink()
    analysis = analyse(overlaptrace.load(folder))
    assert analysis.overlap.hidden is None
    assert headline(analysis).startswith("No verdict")


def test_a_subset_of_the_ranks_keeps_their_numbers_and_their_messages(tmp_path):
    job = Job(4)
    for sender, receiver in ((0, 1), (2, 3)):
        job[sender].send(100, 20 + sender, receiver, KIB)
        job[receiver].recv(100, 30, sender, KIB)
    trace = overlaptrace.load(job.write(tmp_path, 200), ranks=[3, 2])
    assert trace.ranks["rank"].tolist() == [2, 3]
    assert trace.messages[["sender", "receiver", "bytes"]].to_numpy().tolist() == [[2, 3, KIB]]
    assert analyse(trace).overlap.exposed_seconds == pytest.approx(52 * US)


def test_breakdowns_name_lines_sizes_peers_communicators_regions_and_scopes(tmp_path):
    job = Job(3, ["node0", "node0", "node1"])
    for rank in (0, 1):
        job[rank].communicator(2, [0, 1])
    job[0].region("halo", 50, 400)
    job[0].region("inner", 90, 250, depth=1)
    job[0].send(100, 100, 1, MIB, line=10, comm=2)
    job[1].recv(100, 100, 0, MIB, line=20, comm=2)
    job[0].send(300, 10, 2, 8, line=11)
    job[2].recv(300, 20, 0, 8, line=30)
    job[2].send(500, 5, 0, 8, line=31)
    job[0].recv(500, 15, 2, 8, line=12)
    tables = job.analyse(tmp_path, 600).breakdowns

    def exposed(key):
        return dict(zip(tables[key]["name"], np.rint(tables[key]["exposed_seconds"] / US), strict=True))

    lines = {10: 100, 20: 100, 11: 10, 30: 20, 31: 5, 12: 15}
    assert exposed("site") == {f"app.c:{line}": time for line, time in lines.items()}
    assert exposed("size") == {"1 MiB to under 4 MiB": 200, "4 B to under 16 B": 50}
    assert exposed("peer") == {"rank 0": 125, "rank 1": 100, "rank 2": 25}
    assert exposed("communicator") == {
        "communicator 1 (2 ranks, node-local)": 200,
        "MPI_COMM_WORLD (3 ranks, cross-node)": 50,
    }
    assert exposed("region") == {"inner": 100, "halo": 10, "(no region)": 140}
    assert exposed("scope") == {"intra-node": 200, "inter-node": 50}


def random_ring(random):
    size = int(random.integers(2, 5))
    job = Job(size, [f"node{random.integers(2)}" for _ in range(size)])
    for step in range(int(random.integers(1, 6))):
        base, bytes_ = 10_000 * step, int(2 ** random.integers(3, 24))
        for rank in range(size):
            at = base + int(random.integers(1, 2000))
            requests = [job[rank].irecv(at, (rank - 1) % size, bytes_, line=1)]
            requests.append(
                job[rank].isend(at + 5, (rank + 1) % size, bytes_, took=int(random.integers(1, 99)), line=2)
            )
            if random.random() < 0.5:
                job[rank].polls(at + 200, 300, 50, 40, spin=int(random.integers(250)), line=3)
            wait = at + int(random.integers(600, 3000))
            end = base + 5000 + int(random.integers(2000))
            job[rank].wait(wait, end - wait, requests, line=4)
            job[rank].landed(requests[0], *[(at + 110, at + 200), (wait, end)][random.integers(2)])
            arrival = base + 7000 + int(random.integers(1000))
            job[rank].collective("Allreduce", arrival, base + 8500 - arrival, 8, line=5)
    return job


@pytest.mark.parametrize("seed", range(15))
def test_every_breakdown_adds_up_to_the_exposed_time(tmp_path, seed):
    analysis = random_ring(np.random.default_rng(seed)).analyse(tmp_path, 60_000)
    overlap = analysis.overlap
    exposed = pytest.approx(overlap.exposed_seconds, rel=1e-6)
    assert (analysis.exposed["end_ns"] - analysis.exposed["start_ns"]).sum() * 1e-9 == exposed
    assert analysis.causes["seconds"].sum() == exposed
    for table in analysis.breakdowns.values():
        assert table["exposed_seconds"].sum() == exposed
    groups = {finding.group: finding.group_seconds for finding in analysis.findings}
    assert sum(groups.values()) <= overlap.exposed_seconds * (1 + 1e-9)
    assert 0 <= overlap.hidden_low <= (overlap.hidden or overlap.hidden_low) <= overlap.hidden_high <= 1
    compute = (analysis.compute["end_ns"] - analysis.compute["start_ns"]).sum() * 1e-9
    assert compute + overlap.exposed_seconds == pytest.approx(analysis.run_seconds)


def test_the_headline_does_not_blame_overlap_for_a_negligible_cost_or_for_waiting(tmp_path):
    assert "nothing to gain" in headline(
        exchange(Job(2), 9800, 2, size=KIB).analyse(tmp_path / "cheap", 11000)
    )
    job = Job(2)
    job[1].wait(1000, 4002, [job[1].irecv(10, 0, 8)])
    job[0].send(5000, 1, 1, 8)
    assert "mostly in waiting" in headline(job.analyse(tmp_path / "late", 6000))


def test_a_cost_under_no_finding_is_shown_by_line_and_per_step(tmp_path, capsys):
    job = Job(2)
    for step in range(8):
        job[0].collective("Allreduce", 100 * step + 10, 40, 8, line=7)
        job[1].collective("Allreduce", 100 * step + 10, 20, 8, line=7)
    analysis = job.analyse(tmp_path, 810)
    print_report(analysis)
    assert "under a finding or not: 480 µs in main (app.c:7)." in " ".join(capsys.readouterr().out.split())
    assert report(analysis)["steps"]["exposed_seconds"] == pytest.approx(30 * US)
