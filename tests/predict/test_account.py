"""Gains, paths and efficiencies follow the account of time. Times are microseconds."""

import pytest
from predict.runs import gains, near, outlook_of, takes
from support.built import MIB, Job
from support.threaded import ThreadedJob

from overlaptrace.analysis.selection import select
from overlaptrace.predict import prepare
from overlaptrace.trace.selection import Selection

STEPS = 4


def path_by_cause(outlook):
    return (outlook.critical_path.lines.groupby("cause")["seconds"].sum() * 1e6).to_dict()


def uneven_steps(job, start=0):
    """In each step of 2,000, rank 0 works for 1,000 and rank 1 for 1,999."""
    for at in range(start, start + 2000 * STEPS, 2000):
        job[0].collective("Allreduce", at + 1000, 1000, 8, line=10)
        job[1].collective("Allreduce", at + 1999, 1, 8, line=10)
    return job


def test_a_pause_is_in_no_gain_path_or_efficiency(tmp_path):
    job = Job(2)
    for rank in job.ranks:
        rank.pause(0, 50_000)
    trace = uneven_steps(job, 50_000).load(tmp_path, 58_000)
    _, outlook = outlook_of(trace)
    assert takes(trace) == near(8000)
    assert outlook.gain(0).share == pytest.approx(0.25, abs=0.002)
    assert outlook.efficiency.load_balance == pytest.approx(0.75, abs=0.002)
    assert outlook.critical_path.lines["seconds"].sum() * 1e6 == near(8000)
    assert outlook.critical_path.lines.iloc[0][["cause", "ranks"]].tolist() == ["compute", (1,)]


def test_a_selection_is_replayed_alone(tmp_path):
    job = uneven_steps(Job(2))
    for rank in job.ranks:
        rank.collective("Barrier", 20_000, 1, line=20)
    whole = job.load(tmp_path, 20_001)
    trace = select(whole, Selection(end_ns=int(whole.ranks["start_ns"].min()) + 4_000_000))
    _, outlook = outlook_of(trace)
    assert prepare(trace).measured_ns / 1000 == near(4000)
    assert outlook.gain(0).seconds * 1e6 == near(1000)
    assert outlook.critical_path.lines["seconds"].sum() * 1e6 == near(4000)


def test_a_transfer_that_other_threads_work_beside_gains_only_what_is_left(tmp_path):
    job = ThreadedJob(2)
    workers = [job.worker(rank) for rank in (0, 1)]
    for at in range(0, 2000 * STEPS, 2000):
        job[0].send(at + 1000, 1000, 1, MIB, line=10)
        job[1].recv(at + 1000, 1000, 0, MIB, line=20)
        for worker in workers:
            worker.works(at, at + 1900)
    trace = job.load(tmp_path, 2000 * STEPS)
    assert takes(trace) == near(2000 * STEPS, within=20)
    assert takes(trace, ideal=True) == near(1900 * STEPS)
    assert path_by_cause(outlook_of(trace)[1])["compute"] == near(1900 * STEPS)


def test_a_join_moves_behind_the_work_that_follows(tmp_path):
    job = ThreadedJob(2)
    helpers = [rank.thread() for rank in job.ranks]
    for at in range(0, 2000 * STEPS, 2000):
        helpers[0].send(at + 10, 990, 1, MIB, line=10)
        helpers[1].recv(at + 10, 990, 0, MIB, line=20)
        for rank, helper in enumerate(helpers):
            job.of(helper).spins(at + 10, at + 1000)
            job.main(rank).joins(at + 10, at + 1000)
    trace = job.load(tmp_path, 2000 * STEPS)
    analysis, outlook = outlook_of(trace)
    assert analysis.overlap.hidden == 0
    assert takes(trace, ideal=True) == near(1010 * STEPS)
    assert path_by_cause(outlook)["compute"] == near(1010 * STEPS)
    assert max(gain.seconds for gain in outlook.gains) * 1e6 == near(990 * STEPS, within=20)


def test_a_napping_loop_is_one_wait_that_can_end_sooner(tmp_path):
    job = ThreadedJob(2)
    request = job[1].irecv(0, 0, 8, line=20)
    for at in range(1, 4001, 1000):
        job[1].test(at, 1, line=21)
        job.main(1).sleeps(at + 1, at + 1000)
    job[1].test(4001, 1, [request], line=21)
    job[0].send(3400, 1, 1, 8, line=10)
    for rank in job.ranks:
        rank.collective("Barrier", 4002 if rank.index else 3401, 1 if rank.index else 602, line=30)
    trace = job.load(tmp_path, 4003)
    # The replay's message also takes a latency, which the nap hid.
    assert gains(trace)["sleeping-poll"].seconds * 1e6 == near(600, within=5)
    lines = outlook_of(trace)[1].critical_path.lines
    assert lines.iloc[0][["cause", "ranks"]].tolist() == ["compute", (0,)]
    assert lines.iloc[1][["cause", "site"]].tolist() == ["sleeping-poll", "app.c:21"]


def test_file_access_gains_at_most_its_time_on_the_path(tmp_path):
    job = Job(2)
    for rank in job.ranks:
        rank.write_file(1000, 3000 + 2000 * rank.index, 64 * MIB, line=30)
        rank.collective("Barrier", 4000 + 2000 * rank.index, 2001 - 2000 * rank.index, line=31)
    assert gains(job.load(tmp_path, 7000))["file-io"].seconds * 1e6 == near(5000)


def test_the_path_tells_sleep_and_a_lost_core_from_compute(tmp_path):
    job = uneven_steps(ThreadedJob(2))
    job.main(1).sleeps(100, 600)
    job.main(1).lacks_core(2100, 2400)
    path = path_by_cause(outlook_of(job.load(tmp_path, 2000 * STEPS))[1])
    assert [path[cause] for cause in ("compute", "idle", "off-cpu")] == [near(7196), near(500), near(300)]


def test_waiting_for_the_last_rank_in_a_collective_write_is_no_file_access(tmp_path):
    job = Job(2)
    for at in range(0, 2000 * STEPS, 2000):
        job[0].write_file(at + 500, 1500, 800, line=10)
        job[1].write_file(at + 1900, 100, 800, line=10)
    analysis, outlook = outlook_of(job.load(tmp_path, 2000 * STEPS))
    time = {name: seconds * 1e6 / STEPS for name, seconds in analysis.seconds().items() if seconds}
    assert time == pytest.approx({"compute": 2400, "waiting": 1400, "file_io": 200})
    assert [finding.kind for finding in analysis.findings] == ["late-arrival", "file-io"]
    assert [outlook.gain(n).seconds * 1e6 / STEPS for n in (0, 1)] == pytest.approx([700, 100], abs=6)


def test_balancing_moves_the_work_of_a_main_thread_that_hands_its_calls_over(tmp_path):
    job = ThreadedJob(2)
    for rank, work in ((0, 1000), (1, 3000)):
        helper = job[rank].thread()
        for at in range(0, 3010 * STEPS, 3010):
            helper.collective("Allreduce", at + work, 3005 - work, 8, line=10)
            job.main(rank).joins(at + work - 5, at + 3010)
    _, outlook = outlook_of(job.load(tmp_path, 3010 * STEPS + 10))
    assert outlook.gain(0).seconds * 1e6 == pytest.approx(1000 * STEPS, rel=0.01)


def test_a_pause_on_one_rank_is_no_imbalance(tmp_path):
    job = Job(2)
    job[0].pause(4000, 8000)
    for at in range(0, 12_000, 1000):
        for rank in job.ranks * (not 4000 <= at < 8000):
            rank.collective("Allreduce", at + 990, 5, 8, line=10)
    _, outlook = outlook_of(job.load(tmp_path, 12_000))
    assert outlook.efficiency.load_balance == pytest.approx(1, abs=0.002)


def test_a_lost_core_is_kept_where_it_was_for_the_rank_and_for_the_peer_that_it_held_up(tmp_path):
    job = ThreadedJob(2)
    for step in range(STEPS):
        at, lost = 10_000 * step, 4000 * (step == 2)
        job[0].send(at, 100 + lost, 1, MIB, line=10)
        job[1].recv(at, 100 + lost, 0, MIB, line=20)
    job.main(1).lacks_core(20_000, 24_000)
    base = prepare(job.load(tmp_path, 10_000 * STEPS))
    calls = (base.fitted.times.end - base.fitted.times.start)[base.graph.steps.call >= 0]
    assert list(calls / 1000) == [near(100), near(100), near(4100), near(100)] * 2


def test_a_sender_loses_nothing_while_its_receiver_copies(tmp_path):
    job = ThreadedJob(2)
    job[0].send(0, 4000, 1, 8 * MIB, line=10)
    job[1].recv(0, 3000, 0, 8 * MIB, line=20)
    job.main(0).lacks_core(0, 4000)
    assert takes(job.load(tmp_path, 5000)) == near(5000)


def test_work_beside_a_call_that_lacked_a_core_is_over_no_sooner(tmp_path):
    job = ThreadedJob(2)
    job[0].send(0, 2000, 1, MIB, line=10)
    job[1].recv(0, 2000, 0, MIB, line=20)
    for rank in (0, 1):
        worker = job.worker(rank)
        worker.works(0, 500)
        worker.lacks_core(500, 1500)
        worker.works(1500, 3000)
        job.main(rank).joins(2000, 3000)
    assert takes(job.load(tmp_path, 3000), ideal=True) == near(3000)
