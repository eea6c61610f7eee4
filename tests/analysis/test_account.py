"""Each moment of a rank is in one class. Times are microseconds."""

import random

import numpy as np
import pytest
from support.built import MIB, Job
from support.cases import slow
from support.threaded import ThreadedJob
from support.windows import assert_same_in_windows

from overlaptrace.analysis.results import CLASSES


def classes(analysis, rank):
    """Those that hold any time."""
    rows = analysis.account[analysis.account["rank"] == rank]
    return {name: us for name in CLASSES if (us := round(rows[f"{name}_ns"].sum() / 1000))}


def late_message(job, thread=None):
    """Rank 1 is in its receive from 1,000 to 3,001, and the message is sent at 3,000."""
    job[0].send(3000, 1, 1, 8, line=10)
    (thread or job[1]).recv(1000, 2001, 0, 8, line=20)
    return job


def test_a_worker_at_work_makes_the_main_threads_wait_compute(tmp_path):
    job = late_message(ThreadedJob(2))
    job.worker(1).works(500, 2500)
    analysis = job.analyse(tmp_path, 4000)
    assert classes(analysis, 1) == {"compute": 3499, "waiting": 500, "overhead": 1}
    assert [(each.kind, round(each.seconds * 1e6)) for each in analysis.findings] == [("late-sender", 500)]


def test_a_worker_that_spins_in_its_runtime_does_no_work(tmp_path):
    job = late_message(ThreadedJob(2))
    worker = job.worker(1)
    worker.works(0, 1500)
    worker.spins(1500, 4000)
    assert classes(job.analyse(tmp_path, 4000), 1) == {"compute": 2499, "waiting": 1500, "overhead": 1}


def test_work_just_before_a_wait_says_nothing_of_the_wait(tmp_path):
    job = late_message(ThreadedJob(2))
    worker = job.worker(1)
    worker.works(0, 1000)
    worker.spins(1000, 4000)
    assert classes(job.analyse(tmp_path, 4000), 1)["waiting"] == 2000


def test_work_that_is_mostly_in_the_kernel_owns_the_gaps_between_its_samples(tmp_path):
    job = late_message(ThreadedJob(2))
    worker = job.worker(1)
    worker.works(1000, 2600, sample_every=400)
    worker.spins(2600, 4000)
    assert classes(job.analyse(tmp_path, 4000), 1)["waiting"] == 400


def test_joining_a_thread_that_is_in_mpi_is_that_calls_time(tmp_path):
    job = ThreadedJob(2)
    helper = job[1].thread()
    late_message(job, helper)
    job.of(helper).spins(1000, 3001)
    job.main(1).joins(1500, 3001)
    assert classes(job.analyse(tmp_path, 4000), 1) == {"compute": 2499, "waiting": 1500, "overhead": 1}


def test_a_main_thread_that_sleeps_for_its_own_reasons_is_idle(tmp_path):
    job = late_message(ThreadedJob(2))
    job.main(0).sleeps(500, 2500)
    assert classes(job.analyse(tmp_path, 4000), 0) == {"compute": 1999, "idle": 2000, "overhead": 1}


def napping(job, send_takes=1):
    """Rank 1 polls every 1,000 from 1,000 to 5,000, for a message that is sent at 4,400."""
    request = job[1].irecv(999, 0, 8, line=20)
    for at in range(1000, 5000, 1000):
        job[1].test(at, 1, line=21)
        job.main(1).sleeps(at + 1, at + 1000)
    job[1].test(5000, 1, [request], line=21)
    job[0].send(4400, send_takes, 1, 8, line=10)
    return job


def test_naps_in_a_polling_loop_are_waiting_and_the_last_one_oversleeps(tmp_path):
    analysis = napping(ThreadedJob(2)).analyse(tmp_path, 6000)
    assert classes(analysis, 1) == {"compute": 1998, "waiting": 4000, "overhead": 2}
    found = {each.kind: (each.site, round(each.seconds * 1e6)) for each in analysis.findings}
    assert found == {"late-sender": ("app.c:21", 3400), "sleeping-poll": ("app.c:21", 600)}


def test_a_send_that_its_receivers_nap_holds_up_is_waiting(tmp_path):
    analysis = napping(ThreadedJob(2), send_takes=601).analyse(tmp_path, 6000)
    assert classes(analysis, 0) == {"compute": 5399, "waiting": 600, "overhead": 1}
    assert {each.kind for each in analysis.findings} == {"late-sender", "sleeping-poll"}


def test_a_loop_that_sleeps_on_after_its_message_has_come_takes_no_naps(tmp_path):
    job = napping(ThreadedJob(2))
    for at in range(5000, 9000, 1000):
        job.main(1).sleeps(at + 1, at + 1000)
        job.main(1).works(at + 1000, at + 1001)
    assert classes(job.analyse(tmp_path, 9001), 1)["idle"] == 8 * 999


def test_time_without_a_core_is_never_transfer(tmp_path):
    job = ThreadedJob(2)
    job[0].send(1000, 3000, 1, MIB)
    job[1].recv(1000, 3000, 0, MIB)
    for rank in (0, 1):
        job.main(rank).lacks_core(1100, 3900)
    analysis = job.analyse(tmp_path, 5000)
    time = classes(analysis, 1)
    assert (time["compute"], time["off_cpu"]) == (2000, 2800)
    assert time["transfer"] < 200


def test_a_sender_held_its_peer_up_though_they_then_took_turns_on_a_core(tmp_path):
    job = ThreadedJob(2)
    job[0].wait(60_000, 200_000, [job[0].isend(100, 1, 8 * MIB, line=10)])
    job[1].recv(100, 259_900, 0, 8 * MIB)
    for turn in range(50):
        job.main(turn % 2).lacks_core(60_000 + 4000 * turn, 63_990 + 4000 * turn)
    findings = job.analyse(tmp_path, 261_000).findings
    (busy,) = (finding for finding in findings if finding.kind == "busy-peer")
    assert {(finding.site, finding.group) for finding in findings} == {("app.c:10", 0)}
    assert busy.seconds == pytest.approx(0.0599)


def test_a_pause_is_in_no_share(tmp_path):
    job = late_message(Job(2))
    for rank in job.ranks:
        rank.pause(4000, 104_000)
    analysis = job.analyse(tmp_path, 105_000)
    assert classes(analysis, 1) == {"compute": 2999, "waiting": 2000, "overhead": 1, "paused": 100_000}
    assert (analysis.run_seconds, analysis.wall_seconds) == pytest.approx((0.010, 0.005))


def test_file_access_is_a_cost_of_its_own_with_a_finding(tmp_path):
    job = Job(2)
    for rank in job.ranks:
        rank.write_file(1000, 8000, 64 * MIB, line=30)
    analysis = job.analyse(tmp_path, 10_000)
    assert classes(analysis, 0) == {"compute": 2000, "file_io": 8000}
    (finding,) = analysis.findings
    assert (finding.kind, finding.site, finding.ranks) == ("file-io", "app.c:30", (0, 1))
    assert (finding.seconds, analysis.overlap.exposed_seconds) == pytest.approx((0.016, 0))


def test_a_wait_is_charged_to_the_message_that_was_there_at_the_time(tmp_path):
    """Rank 0 polls for its send, then posts a receive and waits for both."""
    job = Job(2)
    send = job[0].isend(0, 1, MIB, line=10)
    job[0].polls(1, span=9999, count=10_000, busy=9999, line=11)
    receive = job[0].irecv(10_000, 1, 8, line=12)
    job[0].wait(10_001, 600, [send, receive], line=13)
    job[1].recv(10_000, 100, 0, MIB, line=20)
    job[1].send(10_600, 1, 0, 8, line=21)
    analysis = job.analyse(tmp_path, 11_000)
    on_rank_0 = analysis.costs["waiting_ns"][analysis.trace.operations["rank"] == 0]
    assert (on_rank_0 / 1000).tolist() == pytest.approx([9999, 599], abs=2)


def generated(seed):
    """A ring whose ranks wait in every way, under thread states that know nothing of the calls."""
    dice = random.Random(seed)
    job, rounds = ThreadedJob(dice.randint(2, 4)), 6
    helpers = [rank.thread() if dice.random() < 0.4 else rank for rank in job.ranks]
    for at in range(0, 3000 * rounds, 3000):
        size, pauses = dice.choice((8, MIB)), dice.random() < 0.2
        for rank, thread in zip(job.ranks, helpers, strict=True):
            now = at + dice.randint(1, 1000)
            requests = [thread.irecv(now, (rank.index - 1) % job.size, size, line=10)]
            requests.append(thread.isend(now + 2, (rank.index + 1) % job.size, size, line=11))
            for poll in range(now + 10, at + 1400, 300) if dice.random() < 0.5 else ():
                thread.test(poll, dice.choice((1, 60)), line=12)
            thread.wait(at + 1500, dice.randint(1, 500), requests, line=13)
            if pauses:
                rank.pause(at + 2100, at + 2900)
            elif dice.random() < 0.3:
                rank.write_file(at + 2100, dice.randint(1, 800), MIB, line=14)
    for rank, helper in zip(job.ranks, helpers, strict=True):
        workers = [job.worker(rank.index) for _ in range(dice.randrange(3))]
        for thread in dict.fromkeys([job.main(rank.index), job.of(helper), *workers]):
            edges = sorted(dice.sample(range(3000 * rounds), 40))
            for start, end in zip(edges[::2], edges[1::2], strict=True):
                dice.choice((thread.works, thread.spins, thread.sleeps, thread.lacks_core, thread.joins))(
                    start, end
                )
    return job, 3000 * rounds


@pytest.mark.parametrize("seed", [*range(8), *map(slow, range(8, 25))])
def test_the_classes_tile_every_ranks_run(tmp_path, seed):
    job, end = generated(seed)
    # The nearest sample of a thread, which speaks for a call, may lie in another window.
    analysis = assert_same_in_windows(job.write(tmp_path, end), rel=1e-2, seconds=3e-6)
    account, operations = analysis.account, analysis.trace.operations
    columns = [f"{name}_ns" for name in CLASSES]
    assert (account[columns] >= 0).all(axis=None)
    assert (account.groupby("rank")[columns].sum().sum(axis=1) == end * 1000).all()

    for rank in range(job.size):
        tables = [
            table[table["rank"] == rank] for table in (analysis.compute, analysis.exposed, analysis.aside)
        ]
        start, stop = (np.sort(np.concatenate([t[edge] for t in tables])) for edge in ("start_ns", "end_ns"))
        began, ended = analysis.trace.ranks.loc[rank, ["start_ns", "end_ns"]]
        assert [*start, ended] == [began, *stop]

    time, overlap = analysis.seconds(), analysis.overlap
    assert sum(time.values()) - time["paused"] == pytest.approx(analysis.run_seconds)
    assert (overlap.waiting_seconds, overlap.transfer_seconds, overlap.overhead_seconds) == pytest.approx(
        (time["waiting"], time["transfer"], time["overhead"])
    )
    assert analysis.causes["seconds"].sum() == pytest.approx(overlap.exposed_seconds)
    groups = {each.group: each.group_seconds for each in analysis.findings}
    assert sum(groups.values()) <= overlap.exposed_seconds + time["file_io"] + 1e-9
    assert (analysis.costs["waiting_ns"] <= operations["complete_ns"] - operations["post_ns"]).all()


def test_a_late_rank_that_slept_is_not_told_to_balance_its_work(tmp_path):
    job = ThreadedJob(2)
    for at in range(0, 8000, 2000):
        job.main(1).sleeps(at + 100, at + 1900)
        job[0].collective("Allreduce", at + 200, 1800, 8)
        job[1].collective("Allreduce", at + 1990, 10, 8)
    (finding,) = job.analyse(tmp_path, 8000).findings
    assert (finding.kind, "slept" in finding.remedy) == ("late-arrival", True)
