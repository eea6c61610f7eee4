"""The causes behind waiting, with their gains, on built traces. Times are microseconds."""

import random

import pytest
from support.built import KIB, MIB, Job
from support.mpis import overlaptrace
from support.stepped import STEPS, US, causes, first, followers, reported
from support.threaded import ThreadedJob

from overlaptrace.read.format import Kind, Op


def pieces(sent, then_works=0):
    def step(job, at):
        requests = [job[0].irecv(at + tag, 1, 64, tag=tag, line=10) for tag in range(4)]
        for tag, time in enumerate(sent):
            job[1].send(at + time, 1, 0, 64, tag=tag, line=20)
        job[0].wait(at + 5, 3998, requests, line=11)
        job[0].collective("Allreduce", at + 7990, 5, 8, line=12)
        job[1].collective("Allreduce", at + 4002 + then_works, 3993 - then_works, 8, line=21)

    return step


@pytest.mark.parametrize(
    ("sent", "gain"), [((1000, 2000, 3000, 4000), 3 / 8), ((100, 3996, 3998, 4000), 1 / 8)]
)
def test_work_could_begin_on_the_messages_that_have_come(tmp_path, sent, gain):
    report = reported(tmp_path, pieces(sent), 8000)
    (number,) = (n for n, finding in enumerate(report.summary.findings) if finding.kind == "wait-for-all")
    assert report.outlook.gain(number).share == pytest.approx(gain, abs=0.01)
    assert report.summary.findings[number].site == "app.c:11"
    assert (number == 0) == (gain > 1 / 4)


@pytest.mark.parametrize(
    "step",
    [pieces((3994, 3996, 3998, 4000)), pieces((1000, 2000, 3000, 4000), 3900)],
    ids=["together", "overworked"],
)
def test_a_late_sender_is_not_always_a_wait_for_all(tmp_path, step):
    report = reported(tmp_path, step, 8000)
    assert not causes(report)
    assert "late-sender" in {finding.kind for finding in report.summary.findings}


def test_a_small_transfer_is_not_promised_the_waiting_beside_it(tmp_path):
    def step(job, at):
        job[1].send(at + 3800, 200, 0, MIB, line=20)
        job[0].recv(at, 4000, 1, MIB, line=10)
        job[0].collective("Barrier", at + 7990, 5)
        job[1].collective("Barrier", at + 4001, 3994)

    report = reported(tmp_path, step, 8000)
    gains = {finding.kind: report.outlook.gain(n).share for n, finding in enumerate(report.summary.findings)}
    assert gains["no-overlap-window"] <= 200 / 8000 < gains["late-sender"]


def then_meet(job, at, held_until):
    """Rank 0 works for 4 ms after it was held up, and rank 1 waits for that."""
    job[0].collective("Allreduce", at + held_until + 4000, 5, 8, line=13)
    job[1].collective("Allreduce", at + 5010, held_until - 1005, 8, line=23)


def blocked_send(job, at):
    job[1].wait(at + 5000, 5, [job[1].irecv(at, 0, 32 * KIB, line=20)], line=21)
    job[0].send(at + 100, 4906, 1, 32 * KIB, line=10)
    then_meet(job, at, 5006)


def test_a_receiver_that_never_polls_leads_the_waiting_that_follows(tmp_path):
    report = reported(tmp_path, blocked_send, 9020)
    finding = first(report, "busy-peer", 20, 0.44)
    assert (finding.peer_site, finding.ranks) == ("app.c:10", (0,))
    assert finding.seconds == pytest.approx(STEPS * 4900 * US)
    assert followers(report) == ["late-arrival"]
    assert "MPI_Testall" in finding.example
    assert report.outlook.gain(len(report.summary.findings) - 1) is None


@pytest.mark.parametrize("polls", [False, True])
def test_a_halo_with_one_overworked_rank_is_to_be_balanced(tmp_path, polls):
    def step(job, at):
        for rank, work in enumerate((2000, 6000)):
            requests = [
                job[rank].irecv(at, 1 - rank, 32 * KIB, line=10),
                job[rank].isend(at + 2, 1 - rank, 32 * KIB, line=11),
            ]
            if polls:
                job[rank].test(at + 4, 20, requests, line=12)
                job[rank].polls(at + 30, work - 31, 100, 10, line=13, function="Iprobe")
                job[rank].collective("Allreduce", at + work, 6020 - work, 8, line=14)
            else:
                job[rank].wait(at + work, 6020 - work, requests, line=12)

    report = reported(tmp_path, step, 6025)
    finding = first(report, *(("late-arrival", 14) if polls else ("busy-peer", 10)), 0.32)
    assert finding.remedy.startswith("Balance the work")


@pytest.mark.parametrize(("extra", "imbalance"), [(900, False), (5000, True)])
def test_a_slight_excess_of_work_is_no_reason_to_balance(tmp_path, extra, imbalance):
    job, length = Job(4), 50_000 + extra
    for at in range(0, 10 * length, length):
        requests = [job[0].irecv(at + peer, peer, 32 * KIB, line=10) for peer in range(1, 4)]
        job[0].wait(at + length - 30, 20, requests, line=12)
        for rank in job.ranks[1:]:
            rank.wait(at + 49_970, extra + 20, [rank.isend(at + 10, 0, 32 * KIB, line=11)], line=12)
    (finding,) = job.analyse(tmp_path, 10 * length).findings
    assert (finding.kind, "more of it on rank 0." in finding.remedy) == ("busy-peer", imbalance)


@pytest.mark.parametrize("where", ["lock", "access"])
def test_one_sided_access_waits_for_a_busy_target(tmp_path, where):
    def step(job, at):
        job[0].call(
            *(("Win_lock", "blocking") if where == "lock" else ("Get", "post")), at + 100, 4915, line=10
        )
        job[0].operation(
            Op.OTHER if where == "lock" else Op.GET, 1, 0, 8 * (where != "lock"), where != "lock"
        )
        job[0].call("Win_unlock", "blocking", at + 5016, 2, line=11)
        job[0].operation(Op.SYNC, 1, 0, 0, False)
        then_meet(job, at, 5018)

    report = reported(tmp_path, step, 9030)
    assert "On rank 1, call MPI_Iprobe" in first(report, "busy-peer", 10, 0.44).remedy
    assert report.summary.seconds()["transfer"] < 0.01 * report.summary.run_seconds


def test_a_transfer_that_goes_on_long_after_the_peers_return_was_not_held_by_it(tmp_path):
    def step(job, at):
        job[0].wait(at + 300, 4700, [job[0].isend(at, 1, 32 * KIB, line=10)])
        job[1].recv(at, 5000, 0, 32 * KIB, line=20)

    assert not causes(reported(tmp_path, step, 6000))


@pytest.mark.parametrize(
    ("facts", "advice"),
    [
        (
            {"cpus": "f", "host_cpus": "f"},
            "Cores are free for a progress thread: set MPIR_CVAR_ASYNC_PROGRESS=1.",
        ),
        (
            {"cpus": "3", "host_cpus": "f"},
            "set MPIR_CVAR_ASYNC_PROGRESS=1, and bind each rank to one core more.",
        ),
        (
            {"cpus": "7", "host_cpus": "7"},
            "No core is free for a progress thread, which would slow this job down.",
        ),
        ({}, "Given a spare core for each rank, set MPIR_CVAR_ASYNC_PROGRESS=1."),
        ({"mpi": "Open MPI v5.0.1", "cpus": "f", "host_cpus": "f"}, "the copy still takes a core."),
    ],
)
def test_a_progress_thread_is_advised_only_where_there_is_one_and_a_core_for_it(tmp_path, facts, advice):
    assert (
        reported(tmp_path, blocked_send, 9020, Job(2, **facts), 3).summary.findings[0].remedy.endswith(advice)
    )


@pytest.mark.parametrize(
    ("file", "text"), [("app.cpp", "&done"), ("app.F90", "end do"), ("app.py", "MPI.Request")]
)
def test_an_example_is_in_the_programs_language(tmp_path, file, text):
    assert text in reported(tmp_path, blocked_send, 9020, Job(2, file=file), 3).summary.findings[0].example


def partitions(ready):
    def step(job, at):
        requests = []
        for rank, op in enumerate((Op.PARTITIONED_SEND, Op.PARTITIONED_RECEIVE)):
            job[rank].call("Start", "post", at, 1, line=10)
            requests.append(job[rank].operation(op, 1 - rank, 0, 64 * KIB, True))
        for time in ready:
            job[0].pready(at + time, requests[0], line=11)
        job[0].wait(at + 4002, 8, requests[:1], line=12)
        job[1].wait(at + 2, 4008, requests[1:], line=20)
        job[0].collective("Barrier", at + 4011, 3985, line=13)
        job[1].collective("Barrier", at + 7990, 6, line=21)

    return step


def test_a_partitioned_send_is_late_by_its_pready(tmp_path):
    report = reported(tmp_path, partitions((3998, 4000)), 8000)
    finding = first(report, "late-sender", 20, 0.5)
    assert (finding.peer_site, followers(report)) == ("app.c:11", ["late-arrival"])
    assert "Call MPI_Pready" in finding.remedy
    assert report.summary.seconds()["transfer"] < STEPS * 30 * US


def test_partitions_that_are_marked_as_they_are_filled_are_not_said_to_be_marked_late(tmp_path):
    findings = reported(tmp_path, partitions((1000, 2000, 3000, 4000)), 8000).summary.findings
    assert {finding.kind for finding in findings} == {"late-sender", "late-arrival"}
    assert not any("Pready" in finding.remedy for finding in findings)


def barrier(slow_rank):
    def step(job, at):
        for rank in (0, 1):
            work = 3000 if rank == slow_rank(at // 3010) else 1000
            job[rank].collective("Barrier", at + work, 3005 - work, line=10)

    return step


def test_a_barrier_at_which_ranks_take_turns_only_adds_waiting(tmp_path):
    report = reported(tmp_path, barrier(lambda step: step % 2), 3010)
    first(report, "needless-barrier", 10, 1 / 3)
    assert {finding.group for finding in report.summary.findings} == {0}


def test_a_barrier_is_not_blamed_for_a_rank_that_is_always_late(tmp_path):
    first(reported(tmp_path, barrier(lambda step: 1), 3010), "late-arrival", 10, 1 / 3)


def test_a_barrier_just_before_an_exchange_adds_nothing(tmp_path):
    def step(job, at):
        barrier(lambda step: step % 2)(job, at)
        for rank in (0, 1):
            requests = [job[rank].irecv(at + 3005, 1 - rank, 8), job[rank].isend(at + 3006, 1 - rank, 8)]
            job[rank].wait(at + 3007, 2, requests)

    assert not causes(reported(tmp_path, step, 3010))


def test_a_barrier_may_be_needed_beside_a_window(tmp_path):
    job = Job(2)
    job[0].call("Win_sync", "local", 0, 1)
    assert not causes(reported(tmp_path, barrier(lambda step: step % 2), 3010, job))


@pytest.mark.parametrize("made_in", [range(STEPS), range(2)], ids=["every step", "twice"])
def test_a_communicator_is_made_again_and_again(tmp_path, made_in):
    def step(job, at):
        for rank in job.ranks:
            if at // 1000 in made_in:
                rank.collective("Comm_split", at + 600, 300, line=10)
                rank.call("Comm_free", "local", at + 900, 50, line=12)
            rank.collective("Allreduce", at + 990, 2, 8, line=11)

    report = reported(tmp_path, step, 1000)
    if len(made_in) == STEPS:
        assert first(report, "repeated-creation", 10, 0.35).seconds == pytest.approx(2 * STEPS * 350 * US)
    else:
        assert not causes(report)


def test_pickling_at_both_ends_is_one_finding_that_leads_the_wait_for_it(tmp_path):
    def step(job, at):
        job[0].call("pickle.dumps", "local", at + 500, 300, line=10)
        job[0].send(at + 800, 2, 1, 8 * KIB, line=10)
        job[1].recv(at + 500, 303, 0, 8 * KIB, line=20)
        job[1].call("pickle.loads", "local", at + 803, 190, line=20)
        job[0].collective("Allreduce", at + 803, 192, 8, line=11)
        job[1].collective("Allreduce", at + 993, 2, 8, line=21)

    report = reported(tmp_path, step, 1000, Job(2, file="app.py"))
    assert first(report, "pickling", 10, 0.49).seconds == pytest.approx(STEPS * 490 * US)
    assert sorted(followers(report)) == ["late-arrival", "late-sender"]
    gate = overlaptrace("check", tmp_path, "--forbid", "pickling", "--file", "app.py", check=False)
    assert (gate.returncode, "Found at app.py:10" in gate.stdout) == (1, True)


def in_turns(job, at):
    for rank in (0, 1):
        job.main(rank).lacks_core(at + 1000 * rank, at + 1000 * rank + 990)
        job[rank].collective("Allreduce", at + 1992, 4, 8, line=10)


@pytest.mark.parametrize(
    ("host_cpus", "advice"), [("f", "correct the binding"), ("1", "needs 2 cores where it has 1")]
)
def test_ranks_that_share_a_core_are_told_how_to_get_their_own(tmp_path, host_cpus, advice):
    report = reported(tmp_path, in_turns, 2000, ThreadedJob(2, cpus="1", host_cpus=host_cpus))
    finding = first(report, "shared-core", 10, 0.495)
    assert finding.seconds == pytest.approx(2 * STEPS * 990 * US)
    assert "Ranks 0-1 may run only on core 0 of node0" in finding.evidence
    assert advice in finding.remedy


@pytest.mark.parametrize(
    ("hosts", "facts", "found"),
    [
        (None, {"cpus": "3", "host_cpus": "3"}, False),
        (None, {}, False),
        ("ab", {"cpus": "1", "host_cpus": "1"}, False),
        ("ab", {"cpus": "1", "host_cpus": "1", "machine": "5"}, True),
    ],
    ids=["another process", "unknown", "two machines", "two containers"],
)
def test_only_the_jobs_own_ranks_are_said_to_share_a_core(tmp_path, hosts, facts, found):
    assert causes(reported(tmp_path, in_turns, 2000, ThreadedJob(2, hosts, **facts))) == (
        {"shared-core"} if found else set()
    )


@pytest.mark.parametrize(
    ("function", "polled", "is_held"),
    [("Ssend", False, True), ("Issend", True, True), ("Isend", True, True), ("Isend", False, False)],
)
def test_a_small_send_waits_if_it_is_synchronous_or_was_seen_unfinished(tmp_path, function, polled, is_held):
    job = Job(2)
    job[1].recv(5000, 2, 0, 8)
    if function == "Ssend":
        job[0].call(function, "blocking", 1000, 4002)
        job[0].operation(Op.SEND, 1, 0, 8, False)
    else:
        job[0].call(function, "post", 999, 1)
        request = job[0].operation(Op.SEND, 1, 0, 8, True)
        if polled:
            job[0].polls(1000, 4000, 20_000, 2000)
            job[0].polls(1000.1, 4000.9, 20_000, 2001, line=2, function="Iprobe")
        job[0].call("Test", "test", 5001, 1)
        job[0]._complete([request])
    waiting = job.analyse(tmp_path, 6000).overlap.waiting_seconds
    assert waiting == pytest.approx(4000 * US * is_held)


@pytest.mark.parametrize("send_ends_first", [False, True])
def test_a_loop_of_tests_and_probes_waits_in_both(tmp_path, send_ends_first):
    job = Job(2)
    send = job[0].isend(900, 1, 8)
    job[1].send(5000, 1, 0, 8)
    job[1].recv(5500, 1, 0, 8)
    for at in range(1000, 5000, 1000):
        job[0].polls(at, 500, 5000, 500, line=2)
        job[0].polls(at + 500, 500, 5000, 500, line=3, function="Iprobe")
    job[0].test(5000.2, 0.5, [send] * send_ends_first, line=2)
    job[0].call("Iprobe", "probe", 5001, 1, line=3)
    job[0].operation(Op.PROBE, 1, 0, 8, False)
    job[0].recv(5002, 1, 1, 8)
    assert job.analyse(tmp_path, 6000).overlap.waiting_seconds == pytest.approx(4000 * US)


@pytest.mark.parametrize(("receive_takes", "waiting"), [(2, 80 * 38), (60, 0)], ids=["receiver", "link"])
def test_a_send_that_ends_as_the_receiver_makes_room_waited_for_it(tmp_path, receive_takes, waiting):
    job = Job(2)
    for number in range(100):
        job[1].recv(1000 + 100 * number, receive_takes, 0, 4 * KIB, line=20)
        at, took = (number, 1) if number < 20 else (1000 + 100 * (number - 20) - 38, 40)
        if receive_takes == 60 and number >= 20:
            at, took = at - 55, 95
        job[0].send(at, took, 1, 4 * KIB, line=10)
    analysis = job.analyse(tmp_path, 11_000)
    assert analysis.overlap.waiting_seconds == pytest.approx(waiting * US)
    assert ("wait for room" in analysis.findings[0].summary) == bool(waiting)
    assert analysis.root_causes[["site", "ranks"]].to_numpy().tolist() == [["app.c:20", (1,)]] * bool(waiting)
    assert analysis.root_causes["seconds"].sum() == pytest.approx(analysis.overlap.waiting_seconds)


def test_balancing_gains_where_a_burst_of_sends_waits_for_room(tmp_path):
    def step(job, at):
        for number in range(40):
            job[1].recv(at + 5000 + number, 1, 0, 8, line=20)
            start, took = (1020, 3982) if number == 20 else (number + (1000 if number < 20 else 4981), 1)
            job[0].send(at + start, took, 1, 8, line=10)
        for rank, done in enumerate((5021, 5040)):
            job[rank].collective("Barrier", at + done, 5041 - done)

    assert first(reported(tmp_path, step, 5050), "busy-peer", 10, 0.39).imbalance


@pytest.mark.parametrize(("local_takes", "waiting"), [(0.2, 1000), (5, 0)])
def test_a_spin_goes_on_through_brief_local_calls(tmp_path, local_takes, waiting):
    job = Job(2)
    request, period = job[0].irecv(0, 1, 8), local_takes + 0.6
    for turn in range(round(1000 / period)):
        job[0].test(1000 + turn * period, 0.2)
        job[0].call("Comm_rank", "local", 1000.4 + turn * period, local_takes)
    job[1].send(done := 1000 + round(1000 / period) * period, 1, 0, 8)
    job[0].test(done, 2, [request])
    assert job.analyse(tmp_path, 3000).overlap.waiting_seconds == pytest.approx(waiting * US, abs=40 * US)


def test_a_testall_that_failed_for_a_large_send_says_nothing_of_a_small_one(tmp_path):
    job = Job(3)
    requests = [job[0].isend(1, 1, 8 * MIB), job[0].isend(3, 2, 8)]
    for turn in range(50):
        job[0].test(10 + 100 * turn, 99.9)
    job[0].test(5010, 1, requests)
    job[1].recv(1, 5009, 0, 8 * MIB)
    job[2].recv(2000, 2, 0, 8)
    assert job.analyse(tmp_path, 6000).overlap.waiting_seconds == 0


def test_tests_that_move_a_transfer_do_not_wait_for_what_is_probed_beside_them(tmp_path):
    job = Job(3)
    send = job[0].isend(1, 1, 8 * MIB)
    for at in range(10, 4010, 80):
        job[0].test(at, 79)
        job[0].call("Iprobe", "probe", at + 79.1, 0.8, line=4, kind=Kind.EMPTY_POLL)
    job[0].call("Iprobe", "probe", 4010, 1, line=4)
    job[0].operation(Op.PROBE, 2, 0, 8, False)
    job[0].recv(4012, 1, 2, 8)
    job[0].test(4014, 1000, [send])
    job[1].recv(1, 5013, 0, 8 * MIB)
    job[2].send(4005, 2, 0, 8)
    assert job.analyse(tmp_path, 6000).overlap.waiting_seconds < 50 * US


def test_sends_that_end_near_a_receive_by_chance_did_not_wait_for_room(tmp_path):
    job, chance = Job(2), random.Random(1)
    for at in range(0, 20_000, 20):
        job[0].send(10 + at, chance.uniform(14, 16), 1, 64)
        job[1].recv(430 + at + chance.uniform(0, 18), 1.5, 0, 64)
    assert job.analyse(tmp_path, 21_000).overlap.waiting_seconds == 0


def test_the_receivers_other_traffic_fills_no_buffer(tmp_path):
    job = Job(3)
    for at in range(0, 50_000, 1000):
        job[0].send(at + 100, 60, 1, 8 * KIB)
        if at:
            job[1].recv(at + 155, 3, 0, 8 * KIB)
        for turn in range(10):
            job[1].send(at + 300 + 10 * turn, 1, 2, 8)
            job[2].recv(at + 500 + 10 * turn, 1, 1, 8)
    job[1].recv(50_155, 3, 0, 8 * KIB)
    assert job.analyse(tmp_path, 51_000).overlap.waiting_seconds == 0
