"""The critical path, the efficiencies and the gains on built traces. Times are microseconds."""

import dataclasses

import pytest
from gpu.scenes import DEVICE, PERIOD, STEPS, repeated
from predict.runs import calibrated, gains, halo, loaded, near, outlook_of, path_of, rdma, takes
from support.built import MIB, Job

from overlaptrace.analysis.findings import RULES
from overlaptrace.analysis.findings.lateness import MARK_READY
from overlaptrace.analysis.findings.remedies import SPARE_CORE
from overlaptrace.predict.fixes import FIXES
from overlaptrace.render.outlook import short_gain


def microseconds(gain):
    return gain.seconds * 1e6


def relay(tmp_path):
    """Rank 0 works and sends; rank 1 waits for that, works and meets it in a barrier."""
    job = Job(2)
    job[0].send(4000, 1000, 1, MIB, line=10)
    job[1].recv(1000, 4000, 0, MIB, line=20)
    job[0].collective("Barrier", 6000, 2010, line=11)
    job[1].collective("Barrier", 8000, 10, line=21)
    return loaded(job, tmp_path, 10_000, 9000)


def test_the_critical_path_crosses_ranks_and_holds_no_waiting(tmp_path):
    trace = relay(tmp_path)
    pieces = outlook_of(trace)[1].critical_path.pieces
    assert pieces["rank"].tolist() == [0, 1, 1, 0, 0]
    assert ((pieces["end_ns"] - pieces["start_ns"]) // 1000).tolist() == [4000, 1000, 3000, 10, 1990]
    assert pieces["site"].tolist() == ["app.c:10", "app.c:20", "app.c:21", "app.c:11", "MPI_Finalize"]
    assert pieces["cause"].tolist() == ["compute", "no-overlap-window", "compute", "transfer", "compute"]


def test_the_path_names_a_transfer_after_its_finding(tmp_path):
    path = path_of(loaded(halo(Job(2)), tmp_path, 38_000))
    assert path["deferred-start", "app.c:12"] == 8000


def test_the_path_tells_a_lost_cpu_from_a_transfer(tmp_path):
    job = Job(2)
    send, receive = job[0].isend(0, 1, MIB), job[1].irecv(0, 0, MIB)
    job[0].wait(1, 4500, [send], line=2)
    job[1].wait(1, 4500, [receive], line=3, cpu=500)
    path = path_of(loaded(job, tmp_path, 4501, 4502))
    assert (path["off-cpu", "app.c:3"], path["no-overlap-window", "app.c:3"]) == (4000, 500)


def test_file_access_keeps_its_length_and_its_name(tmp_path):
    job = Job(2)
    for rank in (0, 1):
        job[rank].collective("Barrier", 0, 10)
        job[rank].call("File_sync", "io", 10, 5000, line=2)
    trace = loaded(job, tmp_path, 5010)
    assert path_of(trace)["file-access", "app.c:2"] == 5000
    assert takes(trace, ideal=True) == near(5000)


def test_a_ping_pong_has_no_work_to_hide_behind(tmp_path):
    job = Job(2)
    for turn in range(10):
        job[turn % 2].send(500 * turn, 500, 1 - turn % 2, MIB)
        job[1 - turn % 2].recv(500 * turn, 500, turn % 2, MIB, line=2)
    assert microseconds(gains(loaded(job, tmp_path, 5000))["no-overlap-window"]) == near(0, 15)


def test_work_that_is_short_beside_the_transfer_is_still_gained(tmp_path):
    job = calibrated(rdma(2), 1, 1000)
    for rank in range(2):
        for at in range(0, 42_000, 8400):
            requests = [job[rank].irecv(at, 1 - rank, 8 * MIB), job[rank].isend(at + 1, 1 - rank, 8 * MIB)]
            job[rank].wait(at + 2, 7998, requests, line=2)
    assert microseconds(gains(loaded(job, tmp_path, 42_000))["no-overlap-window"]) == near(5 * 400, 30)


def test_the_efficiencies_multiply_to_the_share_of_compute(tmp_path):
    """The ranks compute for 6990 and 4990. On an ideal network the run takes 4000 + 3000 + 1990."""
    ratios = outlook_of(relay(tmp_path))[1].efficiency
    assert dataclasses.astuple(ratios) == pytest.approx((5990 / 6990, 6990 / 8990, 0.899, 0.599))


def test_every_finding_has_a_fix():
    assert set(FIXES) == {*(rule.name for rule in RULES), MARK_READY, SPARE_CORE}


def test_progress_gains_nothing_on_one_host_without_a_spare_core(tmp_path):
    gain = gains(loaded(halo(Job(2)), tmp_path, 38_000))["deferred-start"]
    assert (microseconds(gain), gain.spare_core_seconds * 1e6) == (near(0), near(8000))


@pytest.mark.parametrize(
    ("cpus", "remedy", "gain_us", "words"),
    [
        ("f", "Cores are free", 8000, "up to 21%"),
        ("3", "no other is free", 0, "up to 21% with the copies off the rank's core, else under 1%"),
    ],
)
def test_a_gain_is_that_of_the_remedy_beside_it(tmp_path, cpus, remedy, gain_us, words):
    trace = loaded(halo(Job(2)), tmp_path, 38_000)
    ranks = trace.ranks.assign(cpus=cpus, host_cpus=cpus, mpi="MPICH Version: 4.2")
    analysis, outlook = outlook_of(dataclasses.replace(trace, ranks=ranks))
    number = [finding.kind for finding in analysis.findings].index("deferred-start")
    assert remedy in analysis.findings[number].remedy
    assert (microseconds(outlook.gain(number)), short_gain(outlook.gain(number))) == (near(gain_us), words)


def test_progress_gains_the_transfer_between_hosts(tmp_path):
    gain = gains(loaded(calibrated(halo(rdma(2)), 1, 1000), tmp_path, 38_000))["deferred-start"]
    assert (microseconds(gain), gain.share) == (near(8000, 10), pytest.approx(8 / 38, abs=0.001))


def test_a_cost_off_the_critical_path_gains_nothing(tmp_path):
    job = calibrated(halo(rdma(3)), 1, 1000)
    assert gains(loaded(job, tmp_path, 38_000, 38_000, 50_000))["deferred-start"].seconds == 0


def test_balancing_gains_the_distance_from_the_mean(tmp_path):
    job = Job(4)
    for step in range(3):
        for rank, work in enumerate((1000, 1000, 2000, 8000)):
            job[rank].collective("Allreduce", 8010 * step + work, 8010 - work, 8)
    assert microseconds(gains(loaded(job, tmp_path, 3 * 8010))["late-arrival"]) == near(3 * (8000 - 3000))


def test_balancing_finds_the_wait_in_a_send_before_the_late_receive(tmp_path):
    job = Job(2)
    for rank, work in enumerate((2000, 6000)):
        receive = job[rank].irecv(work, 1 - rank, MIB)
        job[rank].send(work + 1, 6099 - work, 1 - rank, MIB, line=2)
        job[rank].wait(6100, 1, [receive], line=3)
    assert microseconds(gains(loaded(job, tmp_path, 6101))["late-sender"]) == near(2000, 10)


def test_a_blocking_exchange_could_hide_behind_the_work_that_follows(tmp_path):
    job = calibrated(rdma(2), 1, 1000)
    for step in range(3):
        for rank in (0, 1):
            at = 10_000 * step
            requests = [job[rank].irecv(at, 1 - rank, 4 * MIB), job[rank].isend(at + 1, 1 - rank, 4 * MIB)]
            job[rank].wait(at + 2, 4000, requests, line=2)
    assert microseconds(gains(loaded(job, tmp_path, 30_000))["no-overlap-window"]) == near(12_000, 30)


def test_rotating_the_peers_ends_an_incast(tmp_path):
    """Rotated, all four links are busy in each of three rounds, which halves the time."""
    job = calibrated(rdma(4), 1, 1000)
    for rank in range(4):
        peers = [peer for peer in range(4) if peer != rank]
        job[rank].collective("Barrier", 0, 1)  # ties the clocks
        receives = [job[rank].irecv(1 + n, peer, MIB) for n, peer in enumerate(peers)]
        times = {0: (4, 1004, 2004, 3004), 1: (4, 3004, 4004, 5004)}.get(rank, (4, 3004, 5004, 6004))
        for peer, start, end in zip(peers, times, times[1:], strict=False):
            job[rank].send(start, end - start, peer, MIB, line=2)
        job[rank].wait(times[-1], 1, receives, line=3)
    trace = loaded(job, tmp_path, 3005, 5005, 6005, 6005)
    assert gains(trace)["incast"].share == pytest.approx(0.5, abs=0.01)


def kernel_then_message(scene, at):
    scene.kernel("pack", at + 10, at + 20, at + 120, stream=2)
    scene.kernel("interior", at + 15, at + 25, at + 6000)
    scene.call("cudaDeviceSynchronize", at + 30, took=5975)
    scene.send(at + 6010, at + 6011, 3900)


def test_the_path_runs_through_a_kernel_that_a_sync_waits_for(tmp_path):
    trace = repeated(tmp_path, kernel_then_message).trace
    assert takes(trace) == near(STEPS * PERIOD, 20)
    path = path_of(trace)
    assert path["kernel", "interior"] == STEPS * 5975
    assert path["gpu-launch", "interior"] == STEPS * 10
    assert ("kernel", "pack") not in path


def test_without_an_early_sync_the_message_runs_beside_the_kernel(tmp_path):
    """The peer posts its receives late too, and its own work stays, so it sets the pace."""

    def step(scene, at):
        scene.kernel("pack", at + 10, at + 20, at + 120, stream=2)
        scene.kernel("interior", at + 15, at + 25, at + 6000)
        scene.call("cudaDeviceSynchronize", at + 30, took=5975)
        scene.rank.wait(at + 6011, 3900, [scene.rank.isend(at + 6010, 1, MIB, line=5)], line=6)
        scene.job[1].recv(at, 9911, 0, MIB)

    gain = gains(repeated(tmp_path, step).trace)["early-sync"]
    assert microseconds(gain) > STEPS * 3900


@pytest.mark.parametrize("way", ["cudaMemcpy", "cudaMemcpyAsync", "copy, then sync", "sync, then copy"])
def test_a_copy_behind_the_long_kernel_is_an_early_sync_too(tmp_path, way):
    """An Async copy to pageable memory returns only once it is done."""

    def step(scene, at):
        scene.kernel("pack", at + 10, at + 20, at + 120)
        scene.kernel("interior", at + 15, at + 120, at + 2500)
        if way == "sync, then copy":
            scene.call("cudaDeviceSynchronize", at + 30, took=2472)
        launch = at + (2505 if way == "sync, then copy" else 30)
        scene.copy("device-to-host", launch, max(launch + 5, at + 2500), at + 5000, target=DEVICE, stream=1)
        if way.startswith("cuda"):
            scene.calls[-1] |= {"function": way, "end_ns": (at + 5005) * 1000}
        since = at + 5006 if way.startswith("cuda") else launch + 3
        scene.call("cudaStreamSynchronize", since, took=at + 5008 - since, stream=1)
        scene.rank.wait(at + 5011, 4900, [scene.rank.isend(at + 5010, 1, MIB, line=5)], line=6)
        scene.job[1].recv(at, 9911, 0, MIB)

    analysis, outlook = outlook_of(repeated(tmp_path, step).trace)
    (number,) = [number for number, own in enumerate(analysis.findings) if own.kind == "early-sync"]
    sync = {"copy, then sync": "cudaStreamSynchronize", "sync, then copy": "cudaDeviceSynchronize"}
    assert analysis.findings[number].site == sync.get(way, way)
    assert microseconds(outlook.gain(number)) == near(STEPS * 2380, 40)


def synced(kernels, sync_until, more=lambda scene, at: None):
    """`kernels` has a name, start, end and stream for each. The message then takes the rest of the step."""

    def step(scene, at):
        for number, (name, start, end, stream) in enumerate(kernels):
            scene.kernel(name, at + 5 + 3 * number, at + start, at + end, stream)
        scene.call("cudaDeviceSynchronize", at + 30, took=sync_until - 28)
        more(scene, at)
        post = at + sync_until + 20
        scene.rank.wait(post + 1, at + PERIOD - 1 - post, [scene.rank.isend(post, 1, MIB, line=5)], line=6)
        scene.job[1].recv(at, PERIOD, 0, MIB)

    return step


def a_tiny_kernel_and_its_sync(scene, at):
    scene.kernel("norm", at + 4003, at + 4005, at + 4010, stream=3)
    scene.call("cudaDeviceSynchronize", at + 4006, took=6)


PACK, INTERIOR = ("pack", 20, 120, 1), ("interior", 120, 4000, 2)


@pytest.mark.parametrize(
    ("step", "gain"),
    [
        pytest.param(synced([PACK, ("interior", 120, 9000, 2)], 9000), 1000, id="the kernel sets the pace"),
        pytest.param(synced([PACK, INTERIOR, ("edges", 120, 3990, 3)], 4000), 3880, id="two long kernels"),
        pytest.param(
            synced([("pack", 20, 1300, 1), ("interior", 1300, 4000, 1)], 4000), 2700, id="long pack"
        ),
        pytest.param(synced([PACK, INTERIOR], 4000, a_tiny_kernel_and_its_sync), 3880, id="a second sync"),
    ],
)
def test_a_later_sync_gains_the_shorter_of_the_kernel_and_the_message(tmp_path, step, gain):
    assert microseconds(gains(repeated(tmp_path, step).trace)["early-sync"]) == near(STEPS * gain, 120)


def test_an_early_sync_on_another_thread_has_no_known_gain(tmp_path):
    def from_a_helper(scene, at):
        for call in scene.calls:
            call["thread"] = 7

    found = gains(repeated(tmp_path, synced([PACK, INTERIOR], 4000, from_a_helper)).trace)
    assert found["early-sync"] is None
    assert found["late-sender"] is not None
