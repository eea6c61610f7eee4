"""Each finding and its absence, on built traces. Times are microseconds."""

import pytest
from support.built import KIB, MIB, Job

from overlaptrace.read.format import Op

US = 1e-6
TWO_HOSTS = ["node0", "node1"]


def kinds(analysis):
    return {finding.kind for finding in analysis.findings}


def only(analysis, kind):
    (finding,) = (finding for finding in analysis.findings if finding.kind == kind)
    return finding


def posted(job, count=2, size=8 * MIB):
    """Rank 0 sends `count` messages to rank 1. All is posted by 200, and the sender leaves MPI at once."""
    sends = [job[0].isend(100 + tag, 1, size, tag=tag, line=10) for tag in range(count)]
    return sends, [job[1].irecv(100 + tag, 0, size, tag=tag, line=20) for tag in range(count)]


def one_test_each(job, cpu=None, seen=True):
    sends, (first, second) = posted(job)
    job[1].test(30_000, 2000, line=21, cpu=cpu)
    job[1].test(32_000, 2000, [first, second], line=21, cpu=cpu)
    if seen:
        job[1].landed(first, 30_000, 32_000)
        job[1].landed(second, 32_000, 34_000)
    job[0].wait(34_000, 1, sends, line=11)
    return job


def test_a_test_for_each_message_is_blocking_deferred_and_serialized(tmp_path):
    analysis = one_test_each(Job(2)).analyse(tmp_path, 40_000)
    found = {
        f.kind: (f.site, f.ranks, round(f.seconds / US, -1), f.basis, f.group) for f in analysis.findings
    }
    assert found == {
        "blocking-test": ("app.c:21", (1,), 4000, "observed", 0),
        "deferred-start": ("app.c:20", (1,), 4000, "observed", 0),
        "serialized-messages": ("app.c:21", (1,), 2000, "observed", 0),
    }
    assert analysis.findings[0].group_seconds == pytest.approx(4000 * US, rel=0.01)
    row = analysis.progress.set_index("site").loc["app.c:20"]
    assert (row["test_blocks"], row["start_transfers"], row["basis"]) == (True, False, "observed")


def test_unchanged_data_is_unobserved_and_not_a_sign_that_nothing_moved(tmp_path):
    analysis = one_test_each(Job(2), seen=False).analyse(tmp_path, 40_000)
    assert kinds(analysis) == {"blocking-test", "deferred-start", "serialized-messages"}
    assert {finding.basis for finding in analysis.findings} == {"inferred"}
    assert any("--watch mark" in note for note in analysis.notes)


@pytest.mark.parametrize("seen", [True, False])
def test_a_descheduled_test_is_not_blocking(tmp_path, seen):
    analysis = one_test_each(Job(2), cpu=20, seen=seen).analyse(tmp_path, 40_000)
    assert "blocking-test" not in kinds(analysis)
    assert analysis.progress.set_index("site").loc["app.c:20", "test_blocks"] is False


def test_messages_inside_one_test_have_no_known_order(tmp_path):
    job = Job(2)
    sends, receives = posted(job)
    job[1].test(30_000, 4000, receives)
    for receive in receives:
        job[1].landed(receive, 30_000, 34_000)
    job[0].wait(34_000, 1, sends)
    assert kinds(job.analyse(tmp_path, 40_000)) == {"blocking-test", "deferred-start"}


@pytest.mark.parametrize(("interleaved", "more"), [(True, set()), (False, {"serialized-messages"})])
def test_fragments_do_not_block(tmp_path, interleaved, more):
    job = Job(2)
    sends, receives = posted(job)
    for turn in range(32):
        message, word = (turn % 2, turn // 2) if interleaved else divmod(turn, 16)
        job[1].test(30_000 + 100 * turn, 100, receives if turn == 31 else ())
        job[1].landed(receives[message], 30_000 + 100 * turn, 30_100 + 100 * turn, [word])
    job[0].wait(34_000, 1, sends)
    assert kinds(job.analyse(tmp_path, 40_000)) == {"deferred-start"} | more


@pytest.mark.parametrize(("apart", "more"), [(6, {"serialized-messages"}), (1, set())])
def test_one_long_test_may_end_a_message_and_begin_the_next(tmp_path, apart, more):
    job = Job(2)
    sends, (first, second) = posted(job)
    job[1].test(30_000, 100)
    job[1].landed(first, 30_000, 30_100, range(apart))
    job[1].test(30_100, 3000)
    job[1].landed(first, 30_100, 33_100, range(apart, 16))
    job[1].landed(second, 30_100, 33_100, range(16 - apart))
    job[1].test(33_100, 100, [first, second])
    job[1].landed(second, 33_100, 33_200, range(16 - apart, 16))
    job[0].wait(34_000, 1, sends)
    assert kinds(job.analyse(tmp_path, 40_000)) - {"blocking-test"} == {"deferred-start"} | more


def test_below_256_kib_a_test_may_carry_a_whole_message(tmp_path):
    job = Job(2)
    sends, receives = posted(job, 1, 128 * KIB)
    job[1].test(1000, 40, receives)
    job[1].landed(receives[0], 1000, 1040)
    job[0].wait(1040, 1, sends)
    analysis = job.analyse(tmp_path, 1100)
    assert kinds(analysis) == {"deferred-start"}
    assert analysis.progress["test_blocks"].tolist() == [None, None]


def test_a_copy_inside_the_post_is_a_blocking_start(tmp_path):
    job = Job(2)
    send = job[0].isend(100, 1, 8 * MIB)
    receive = job[1].irecv(200, 0, 8 * MIB, took=2000, line=20)
    job[1].landed(receive, 200, 2200)
    job[1].wait(30_000, 1, [receive])
    job[0].wait(30_000, 1, [send])
    analysis = job.analyse(tmp_path, 31_000)
    assert [(f.kind, f.site, f.basis) for f in analysis.findings] == [
        ("blocking-start", "app.c:20", "observed")
    ]
    assert analysis.findings[0].seconds == pytest.approx(1999 * US)


def test_a_transfer_that_begins_and_stands_still_is_stalled(tmp_path):
    job = Job(2)
    sends, receives = posted(job, 1)
    job[1].test(300, 1500)
    job[1].landed(receives[0], 300, 1800, range(10))
    job[1].wait(30_000, 1001, receives)
    job[1].landed(receives[0], 30_000, 31_001, range(10, 16))
    job[0].wait(31_001, 1, sends)
    finding = only(job.analyse(tmp_path, 32_000), "stalled-transfer")
    assert (finding.site, finding.basis) == ("app.c:20", "observed")
    assert finding.seconds == pytest.approx(1000 * US)


@pytest.mark.parametrize(("words_a_poll", "is_stalled"), [(2, False), (1, True)])
def test_between_hosts_a_stall_is_a_slower_rate_during_the_work(words_a_poll, is_stalled, tmp_path):
    """The link carries two of the 16 words in 10 ms."""
    job = Job(2, hosts=["node0", "node1"])
    sends, receives = posted(job, 1)
    for poll in range(4):
        job[1].test(at := 10_000 * (poll + 1), 200)
        job[1].landed(receives[0], at, at + 200, range(poll * words_a_poll, (poll + 1) * words_a_poll))
    end = 41_000 + 5000 * (16 - 4 * words_a_poll)
    job[1].wait(41_000, end - 41_000, receives)
    job[1].landed(receives[0], 41_000, end, range(4 * words_a_poll, 16))
    job[0].wait(200, end - 200, sends)
    assert ("stalled-transfer" in kinds(job.analyse(tmp_path, end + 100))) == is_stalled


def test_a_broadcast_that_is_polled_rarely_stalls(tmp_path):
    job = Job(2)
    for rank in (0, 1):
        request = job[rank].collective("Ibcast", 100, 1, 8 * MIB * (1 - rank), 8 * MIB * rank, root=0, line=5)
        for poll in (10_000, 20_000):
            job[rank].test(poll, 40)
        job[rank].wait(30_000, 3001, [request])
    analysis = job.analyse(tmp_path, 34_000)
    assert [(f.kind, f.site, f.basis) for f in analysis.findings] == [
        ("stalled-transfer", "app.c:5", "inferred")
    ]


def test_a_sender_that_makes_no_progress_is_not_a_late_sender(tmp_path):
    job = Job(2)
    job[0].wait(30_000, 2000, [job[0].isend(100, 1, 8 * MIB, line=10)])
    job[1].recv(100, 31_900, 0, 8 * MIB)
    analysis = job.analyse(tmp_path, 33_000)
    assert [(f.kind, f.site, f.ranks, f.group) for f in analysis.findings] == [
        ("busy-peer", "app.c:10", (1,), 0),
        ("deferred-start", "app.c:10", (0,), 0),
    ]
    assert "The sender had posted" in analysis.findings[0].summary
    assert analysis.overlap.waiting_seconds == pytest.approx(29_900 * US)
    assert analysis.overlap.hidden_high < 0.01


def test_waiting_at_once_leaves_no_window(tmp_path):
    job = Job(2)
    sends, receives = posted(job, 1)
    job[1].wait(102, 2001, receives, line=21)
    job[1].landed(receives[0], 102, 2103)
    job[0].wait(102, 2001, sends, line=21)
    analysis = job.analyse(tmp_path, 30_000)
    assert [(f.kind, f.site, f.ranks) for f in analysis.findings] == [
        ("no-overlap-window", "app.c:21", (0, 1))
    ]
    assert analysis.findings[0].seconds == pytest.approx(4000 * US)


def test_a_late_sender_is_named_with_its_line(tmp_path):
    job = Job(2)
    job[0].send(5000, 1, 1, 8, line=10)
    job[1].recv(1000, 4002, 0, 8, line=20)
    (finding,) = job.analyse(tmp_path, 6000).findings
    assert (finding.kind, finding.site, finding.peer_site, finding.ranks) == (
        "late-sender",
        "app.c:20",
        "app.c:10",
        (1,),
    )
    assert finding.seconds == pytest.approx(4000 * US)


def test_polling_for_a_late_message_is_waiting_too(tmp_path):
    job = Job(2)
    receive = job[1].irecv(100, 0, 8)
    job[1].polls(1000, span=1500, count=10_000, busy=1000, spin=500)
    job[1].test(2500, 1, [receive], line=21)
    job[0].send(2499, 1, 1, 8)
    finding = only(job.analyse(tmp_path, 3000), "late-sender")
    assert finding.seconds == pytest.approx(1499 * US)


def test_a_late_receiver_is_named_with_its_line(tmp_path):
    job = Job(2)
    job[0].send(1000, 4050, 1, MIB, line=10)
    job[1].recv(5000, 50, 0, MIB, line=20)
    finding = only(job.analyse(tmp_path, 6000), "late-receiver")
    assert (finding.site, finding.peer_site, finding.ranks) == ("app.c:10", "app.c:20", (0,))
    assert finding.seconds == pytest.approx(4000 * US)


def test_an_eager_send_does_not_wait_for_its_receive(tmp_path):
    job = Job(2)
    job[0].send(1000, 2, 1, 8)
    job[1].recv(5000, 2, 0, 8)
    assert job.analyse(tmp_path, 6000).findings == ()


def test_the_last_to_arrive_at_a_collective_is_named(tmp_path):
    job = Job(3)
    for rank, arrival in enumerate((1000, 4000, 2000)):
        job[rank].collective("Barrier", arrival, 4005 - arrival, line=30 + (rank == 1))
    (finding,) = job.analyse(tmp_path, 5000).findings
    assert (finding.kind, finding.site, finding.peer_site, finding.ranks) == (
        "late-arrival",
        "app.c:30",
        "app.c:31",
        (0, 2),
    )
    assert finding.seconds == pytest.approx(5000 * US)
    assert finding.evidence.startswith("Rank 1 arrived late")


@pytest.mark.parametrize("rotated", [False, True])
def test_everyone_sending_to_rank_0_first_is_an_incast(tmp_path, rotated):
    job = Job(4)
    for rank in range(4):
        peers = [(rank + step) % 4 for step in (1, 2, 3)]
        requests = [job[rank].irecv(100 + i, peer, MIB) for i, peer in enumerate(peers)]
        for i, peer in enumerate(peers if rotated else sorted(peers)):
            requests.append(job[rank].isend(110 + i, peer, MIB, line=7))
        job[rank].wait(120, 3000, requests)
    analysis = job.analyse(tmp_path, 4000)
    assert ("incast" in kinds(analysis)) != rotated
    if not rotated:
        assert (only(analysis, "incast").site, only(analysis, "incast").ranks) == ("app.c:7", (1, 2, 3))


def test_a_finding_under_one_percent_of_the_run_is_left_out(tmp_path):
    assert "blocking-test" in kinds(one_test_each(Job(2)).analyse(tmp_path / "short", 190_000))
    assert kinds(one_test_each(Job(2)).analyse(tmp_path / "long", 210_000)) == set()


@pytest.mark.parametrize(
    ("mpi", "setting"),
    [
        ("MPICH Version: 5.0.2", "MPIR_CVAR_ASYNC_PROGRESS=1"),
        ("Intel(R) MPI Library 2021.19 for Linux* OS", "I_MPI_ASYNC_PROGRESS=1"),
        ("MPI VERSION : CRAY MPICH version 8.1.28.29 (ANL base 3.4a2)", "MPICH_ASYNC_PROGRESS=1"),
        ("Open MPI v5.0.11, package: Open MPI", "--mca smsc ^cma"),
        ("Open MPI v4.1.4, package: Debian OpenMPI", "btl_vader_single_copy_mechanism"),
    ],
)
def test_on_one_host_the_remedy_names_this_mpis_setting_and_no_polling(tmp_path, mpi, setting):
    remedy = only(one_test_each(Job(2, mpi=mpi)).analyse(tmp_path, 40_000), "blocking-test").remedy
    assert setting in remedy
    assert "MPI_Test" not in remedy


def test_between_hosts_the_remedy_is_to_poll(tmp_path):
    job = Job(2, TWO_HOSTS)
    for rank in (0, 1):
        requests = [job[rank].irecv(100, 1 - rank, 8 * MIB), job[rank].isend(101, 1 - rank, 8 * MIB)]
        job[rank].wait(100_000, 50_000, requests)
    assert "Call MPI_Test" in only(job.analyse(tmp_path, 151_000), "deferred-start").remedy


def test_small_messages_of_the_same_line_do_not_outvote_a_large_one(tmp_path):
    job = Job(2)
    for tag, (at, size, work, takes) in enumerate(
        [(100, 8 * MIB, 3000, 2000), *((6000 + 100 * i, 32 * KIB, 2, 10) for i in range(3))]
    ):
        send, receive = job[0].isend(at, 1, size, tag=tag), job[1].irecv(at, 0, size, tag=tag, line=20)
        job[0].wait(at + work + takes, 1, [send])
        job[1].wait(at + work, takes, [receive])
        job[1].landed(receive, at + work, at + work + takes)
    analysis = job.analyse(tmp_path, 7000)
    assert only(analysis, "deferred-start").seconds == pytest.approx(1999 * US)
    assert analysis.progress.set_index("site").loc["app.c:20", "start_transfers"] is False


def test_an_iprobe_loop_waits_for_a_late_sender(tmp_path):
    job = Job(2)
    job[0].send(1990, 1, 1, 8, line=10)
    job[1].polls(1000, span=1000, count=10_000, busy=1000, line=20, function="Iprobe")
    job[1].call("Iprobe", "probe", 2000, 1, line=20)
    job[1].operation(Op.PROBE, 0, 0, 8, lasting=False)
    job[1].recv(2002, 1, 0, 8)
    (finding,) = job.analyse(tmp_path, 3000).findings
    assert (finding.kind, finding.site, finding.peer_site) == ("late-sender", "app.c:20", "app.c:10")
    assert finding.seconds == pytest.approx(990 * US)


def test_a_peer_that_is_late_with_both_halves_of_an_exchange_is_a_late_sender(tmp_path):
    job = Job(2)
    for rank, at in enumerate((1000, 2000)):
        receive = job[rank].irecv(at, 1 - rank, MIB)
        job[rank].send(at + 2, 2010 - at, 1 - rank, MIB)
        job[rank].wait(2013, 1, [receive])
    assert kinds(job.analyse(tmp_path, 3000)) == {"late-sender"}


def test_a_receiver_that_holds_up_a_small_synchronous_send_is_named(tmp_path):
    job = Job(2)
    job[1].wait(5000, 3, [job[1].irecv(100, 0, 8, line=20)])
    job[0].send(110, 4895, 1, 8)
    (finding,) = job.analyse(tmp_path, 6000).findings
    assert (finding.kind, finding.site) == ("busy-peer", "app.c:20")
    assert "The receiver had posted" in finding.summary


@pytest.mark.parametrize(("work", "is_found"), [(1, True), (12, False)])
def test_short_work_is_a_window_for_a_message_that_costs_far_less(tmp_path, work, is_found):
    job = Job(2)
    for at in range(0, 100 * (work + 6), work + 6):
        for number, rank in enumerate(job.ranks):
            requests = [
                rank.irecv(at, 1 - number, 64, took=0.5),
                rank.isend(at + 1, 1 - number, 64, took=0.5),
            ]
            rank.wait(at + 1.5 + work, 4, requests)
    assert ("no-overlap-window" in kinds(job.analyse(tmp_path, at + 20))) == is_found


def test_both_ends_of_a_message_count_as_one(tmp_path):
    job = Job(2)
    job[0].send(100, 500, 1, MIB)
    job[1].recv(100, 500, 0, MIB)
    assert only(job.analyse(tmp_path, 1000), "no-overlap-window").evidence.startswith("1 message of 1 MiB")


@pytest.mark.parametrize(("extra", "imbalance"), [(19, False), (200, True)])
def test_balancing_is_advised_only_for_work_that_is_really_uneven(tmp_path, extra, imbalance):
    job, step = Job(4), 1000 + extra + 10
    for at in range(0, 10 * step, step):
        for rank in job.ranks[:3]:
            rank.collective("Allreduce", at + 1000, extra + 10, 8)
        job[3].collective("Allreduce", at + 1000 + extra, 10, 8)
    finding = only(job.analyse(tmp_path, 10 * step), "late-arrival")
    assert (finding.imbalance, "Balance" in finding.remedy) == (imbalance, imbalance)


def test_a_send_that_is_awaited_at_once_costs_the_early_receive_its_window_too(tmp_path):
    job = Job(2)
    for rank in range(2):
        receive = job[rank].irecv(0, 1 - rank, 8 * MIB, line=1)
        job[rank].wait(5001, 2001, [receive, job[rank].isend(5000, 1 - rank, 8 * MIB, line=2)], line=3)
    assert only(job.analyse(tmp_path, 8000), "no-overlap-window").seconds == pytest.approx(4000 * US)


def test_an_access_that_carries_its_bytes_gains_nothing_from_work_after_it(tmp_path):
    job = Job(2)
    for rank in job.ranks:
        rank.call("Put", "post", 5000, 2000, line=2)
        rank.operation(Op.PUT, 1 - rank.index, 0, 8 * MIB, True)
        rank.call("Win_flush_all", "blocking", 7000, 20, line=3)
        rank.operation(Op.SYNC, -1, 0, 0, False)
    assert kinds(job.analyse(tmp_path, 8000)) == {"blocking-start"}


def test_a_blocking_collective_gets_the_example_of_a_collective(tmp_path):
    job = Job(2)
    for rank in job.ranks:
        rank.collective("Allgather", 5000, 2000, 8 * MIB)
    assert "MPI_Iallreduce" in only(job.analyse(tmp_path, 8000), "no-overlap-window").example


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        ("Allreduce", ", or start it as a nonblocking collective and compute meanwhile."),
        ("Iallreduce", ", or put more work between its start and its wait."),
        ("Win_fence", ", or wait for the neighbours alone, with MPI_Win_post and MPI_Win_start."),
        ("Comm_split", "."),
    ],
)
def test_only_a_collective_with_a_nonblocking_form_is_told_to_use_it(tmp_path, function, advice):
    job = Job(2)
    for rank, at in zip(job.ranks, (1000, 5000), strict=True):
        if function.startswith("I"):
            rank.wait(at + 1, 5000 - at, [rank.collective(function, at, 1)])
        else:
            rank.collective(function, at, 5001 - at)
    assert only(job.analyse(tmp_path, 6000), "late-arrival").remedy == f"Balance the work before it{advice}"
