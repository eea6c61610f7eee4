"""Whether Test blocks and Start transfers, where timing must tell. Times are microseconds."""

import pytest
from support.built import KIB, MIB, Job
from support.threaded import ThreadedJob


def answers(analysis, line=20):
    row = analysis.progress.set_index("site").loc[f"app.c:{line}"]
    return row["test_blocks"], row["start_transfers"]


def kinds(analysis):
    return {finding.kind for finding in analysis.findings}


def two_hosts(microseconds_a_mib=8000):
    job = ThreadedJob(2, ["node0", "node1"])
    if microseconds_a_mib:
        job[0].link("inter-node", 0, 0.001)
        job[0].link("inter-node", MIB, microseconds_a_mib)
    return job


def in_turn(rank, at, lengths, request):
    """Tests back to back, of which the last completes. A length may be (wall time, CPU time)."""
    for number, length in enumerate(lengths, start=1):
        took, cpu = length if isinstance(length, tuple) else (length, None)
        rank.test(at, took, [request] * (number == len(lengths)), line=21, cpu=cpu)
        if cpu:
            rank.job.main(rank.index).lacks_core(at + cpu, at + took)
        at += took


def alike(function, post, tests, size=MIB, ranks=2, apart=0):
    """Every rank posts, works until 10,000, and then makes these Tests."""
    job = Job(ranks)
    for rank in job.ranks:
        sent = size // ranks if function == "Iallgather" else size
        at = 100 + apart * rank.index
        in_turn(rank, 10_000, tests, rank.collective(function, at, post, sent, size, line=20))
    return job


@pytest.mark.parametrize(
    ("tests", "expected"),
    [
        ([100] * 30, True),
        ([100] * 400, False),
        # Without a core, and then polling for longer than reading 8 MiB can take: the link was still busy.
        ([100] * 50 + [(35_000, 100)] + [100] * 200, False),
        # The bytes may have been in the socket buffer all along.
        ([(60_000, 100)] + [100] * 30, None),
        ([100] * 200 + [(40_000, 100), 100], None),
    ],
    ids=["read", "polled", "no-core-then-polled", "no-core-then-read", "polled-then-no-core"],
)
def test_between_hosts_time_without_a_core_is_not_time_hidden(tmp_path, tests, expected):
    """The link takes 64 ms."""
    job = two_hosts()
    job[0].wait(100_000, 1, [job[0].isend(100, 1, 8 * MIB, line=10)])
    in_turn(job[1], 100_000, tests, job[1].irecv(100, 0, 8 * MIB, line=20))
    assert answers(job.analyse(tmp_path, 170_000)) == (False, expected)


@pytest.mark.parametrize("seen", [True, False])
@pytest.mark.parametrize(
    ("rate", "took", "expected"),
    [(8000, 80, False), (8000, 2000, True), (None, 80, None), (None, 2000, True)],
)
def test_a_test_that_only_reads_the_socket_buffer_does_not_block(tmp_path, seen, rate, took, expected):
    job = two_hosts(rate)
    job[0].wait(10_000, 1, [job[0].isend(100, 1, 256 * KIB, line=10)])
    in_turn(job[1], 10_000, [took], receive := job[1].irecv(100, 0, 256 * KIB, line=20))
    if seen:
        job[1].landed(receive, 10_000, 10_000 + took)
    analysis = job.analyse(tmp_path, 12_100)
    assert answers(analysis)[0] is expected
    assert ("blocking-test" in kinds(analysis)) == bool(expected)


@pytest.mark.parametrize("apart", [0, 1000])
@pytest.mark.parametrize("function", ["Iallgather", "Ialltoall"])
def test_copying_the_ranks_own_block_is_not_the_transfer(tmp_path, function, apart):
    analysis = alike(function, 90, [60], apart=apart).analyse(tmp_path, 10_100)
    assert answers(analysis) == (True, False)
    assert "blocking-start" not in kinds(analysis)


def test_a_post_that_copies_its_peers_block_too_is_a_blocking_start(tmp_path):
    analysis = alike("Iallgather", 400, [15]).analyse(tmp_path, 10_100)
    assert answers(analysis) == (False, True)
    assert "blocking-start" in kinds(analysis)


@pytest.mark.parametrize(
    ("ranks", "tests", "expected"),
    [(2, [240, 160], True), (4, [150, 100, 70, 120], None), (2, [20] * 20, False), (4, [20] * 20, False)],
    ids=["two-rounds", "four-rounds", "fragments", "fragments-of-four"],
)
def test_a_test_that_may_carry_a_whole_round_is_never_a_no(tmp_path, ranks, tests, expected):
    job = alike("Iallreduce", 130, tests, ranks=ranks)
    assert answers(job.analyse(tmp_path, 10_500)) == (expected, False)


@pytest.mark.parametrize("root_line", [20, 10])
@pytest.mark.parametrize(("function", "sent", "kept"), [("Ibcast", MIB, 0), ("Iscatter", 2 * MIB, MIB)])
def test_a_root_shares_the_fate_of_those_it_sends_to(tmp_path, function, sent, kept, root_line):
    job = Job(2)
    in_turn(job[0], 10_300, [2], job[0].collective(function, 100, 1, sent, kept, root=0, line=root_line))
    in_turn(job[1], 10_000, [200], job[1].collective(function, 100, 1, 0, MIB, root=0, line=20))
    analysis = job.analyse(tmp_path, 10_400)
    assert answers(analysis) == (True, False)
    assert answers(analysis, root_line)[1] is False


def test_the_ranks_that_only_send_to_a_reduction_do_not_outvote_its_root(tmp_path):
    job = Job(4)
    in_turn(job[0], 10_000, [900], job[0].collective("Ireduce", 100, 1, MIB, MIB, root=0, line=20))
    for rank in job.ranks[1:]:
        in_turn(rank, 11_000, [2], rank.collective("Ireduce", 100, 1, MIB, 0, root=0, line=20))
    analysis = job.analyse(tmp_path, 11_100)
    assert answers(analysis) == (True, False)
    assert "blocking-test" in kinds(analysis)


def test_a_root_that_holds_up_a_waiting_receiver_is_deferred(tmp_path):
    job = Job(2)
    job[0].wait(10_000, 300, [job[0].collective("Ibcast", 100, 1, MIB, 0, root=0, line=20)])
    job[1].wait(101, 10_199, [job[1].collective("Ibcast", 100, 1, 0, MIB, root=0, line=20)])
    assert answers(job.analyse(tmp_path, 10_400)) == (None, False)


@pytest.mark.parametrize(
    ("peer_wakes", "rest", "expected"),
    [(15_200, [2], None), (15_200, [20] * 100, False), (10_000, [2], False)],
    ids=["asleep", "asleep-then-fragments", "in-mpi"],
)
def test_polls_that_wait_for_a_sleeping_peer_do_not_make_a_no(tmp_path, peer_wakes, rest, expected):
    job, end = Job(2), 15_200 + sum(rest)
    request = job[1].collective("Ialltoall", 100, 1, MIB, line=20)
    job[1].test(10_000, 200)
    job[1].polls(10_200, 5000, count=5000, busy=5000)
    in_turn(job[1], 15_200, rest, request)
    job[0].wait(peer_wakes, end - peer_wakes, [job[0].collective("Ialltoall", 100, 1, MIB, line=10)])
    assert answers(job.analyse(tmp_path, end + 10)) == (expected, False)


@pytest.mark.parametrize(("earlier_test", "expected"), [(False, True), (True, False)])
def test_a_look_some_time_before_the_only_test_leaves_it_to_timing(tmp_path, earlier_test, expected):
    job = Job(2)
    job[0].wait(10_200, 1, [job[0].isend(100, 1, 256 * KIB, line=10)])
    receive = job[1].irecv(100, 0, 256 * KIB, line=20)
    in_turn(job[1], 10_000 - 20 * earlier_test, [20] * earlier_test + [100], receive)
    job[1].landed(receive, 9980, 10_100)
    assert answers(job.analyse(tmp_path, 10_300)) == (expected, False)
