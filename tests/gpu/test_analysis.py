"""Device-aware analysis on built traces with exact answers. Times are microseconds."""

import pytest
from gpu.scenes import DEVICE, FAR, PERIOD, STEPS, repeated
from support.built import MIB
from support.threaded import ThreadedJob


def compute_us(analysis):
    own = analysis.compute[analysis.compute["rank"] == 0]
    return (own["end_ns"] - own["start_ns"]).sum() / 1000


def found(analysis, kind):
    return [finding for finding in analysis.findings if finding.kind == kind]


def test_a_stream_sync_beside_a_transfer_is_not_compute(tmp_path):
    def step(scene, at):
        scene.call("cudaStreamSynchronize", at + 102, 5000)
        scene.send(at + 100, at + 5103, 1000)

    analysis = repeated(tmp_path, step)
    assert analysis.overlap.hidden_high < 0.01
    assert analysis.overlap.apparent < 0.01


def test_compute_is_kernel_time_only_in_the_steps_that_launch_kernels(tmp_path):
    def step(scene, at):
        if at < 2 * PERIOD:
            scene.kernel("stencil", at + 110, at + 200, at + 1200)
        scene.send(at + 100, at + 5000, 1000)

    analysis = repeated(tmp_path, step)
    on_host = 2 * PERIOD - 100 - 2 * 1001
    assert compute_us(analysis) == 2 * 1000 + on_host
    assert analysis.devices["host_seconds"][0] == pytest.approx((STEPS * (PERIOD - 1001) - 2 * 2) * 1e-6)


@pytest.mark.parametrize(
    ("pack_stream", "interior_first", "basis"),
    [(2, False, "observed"), (1, False, "inferred"), (1, True, None)],
)
def test_early_sync_needs_a_kernel_that_outlasts_the_pack(tmp_path, pack_stream, interior_first, basis):
    def step(scene, at):
        pack, interior = (at + 4020, at + 20) if interior_first else (at + 20, at + 120)
        scene.kernel("pack", at + 5 + 5 * interior_first, pack, pack + 100, pack_stream)
        scene.kernel("interior", at + 10 - 5 * interior_first, interior, interior + 4000)
        scene.call("cudaDeviceSynchronize", at + 15, 4110)
        scene.send(at + 4200, at + 4201, 1001)

    analysis = repeated(tmp_path, step)
    assert [(f.site, f.basis) for f in found(analysis, "early-sync")] == [
        ("cudaDeviceSynchronize", basis)
    ] * bool(basis)
    for finding in found(analysis, "early-sync"):
        assert finding.seconds == pytest.approx(STEPS * 1000e-6)
        assert finding.group in {other.group for other in found(analysis, "no-overlap-window")}


@pytest.mark.parametrize(
    ("target", "size", "basis"), [(DEVICE, MIB, "observed"), (FAR, MIB, "inferred"), (FAR, 2 * MIB, None)]
)
def test_staging_is_charged_to_the_exchange_and_other_copies_are_not(tmp_path, target, size, basis):
    def step(scene, at):
        scene.kernel("stencil", at + 5, at + 10, at + 3000)
        scene.copy("device-to-host", at + 20, at + 3000, at + 3500, target=target, size=size)
        scene.send(at + 3600, at + 3601, 1001)

    analysis = repeated(tmp_path, step)
    staged = STEPS * 500e-6 * bool(basis)
    assert [f.basis for f in found(analysis, "host-staging")] == [basis] * bool(basis)
    assert sum(f.seconds for f in found(analysis, "host-staging")) == pytest.approx(staged)
    sends = analysis.trace.operations["kind"] == "send"
    assert analysis.costs["transfer_ns"][sends].sum() * 1e-9 == pytest.approx(STEPS * 1000e-6 + staged)
    assert analysis.causes["seconds"].sum() == pytest.approx(analysis.overlap.exposed_seconds)
    device = analysis.devices.iloc[0]
    assert device["idle_communication_seconds"] == pytest.approx(staged)
    assert device["idle_mpi_seconds"] == pytest.approx((STEPS - 1) * 1002e-6)
    assert device.filter(regex="idle_.+_seconds").sum() == pytest.approx(device["idle_seconds"])


@pytest.mark.parametrize(("cpu", "blocks"), [(2000, True), (30, False)], ids=["spinning", "descheduled"])
def test_a_test_blocks_only_if_it_waited_for_its_copy(tmp_path, cpu, blocks):
    def step(scene, at):
        scene.kernel("stencil", at + 110, at + 120, at + 5000)
        scene.copy("device-to-device", at + 5110, at + 5120, at + 7000, target=DEVICE)
        scene.receive(at + 100, at + 5100, 2000, cpu)

    analysis = repeated(tmp_path, step)
    assert bool(found(analysis, "blocking-test")) == blocks
    assert found(analysis, "deferred-start")[0].basis == "observed"


@pytest.mark.parametrize(("copy_at", "hidden_us"), [(1000, 2000), (4000, 1000), (5000, 0)])
def test_a_call_beside_a_kernel_hides_only_what_its_copy_overlapped(tmp_path, copy_at, hidden_us):
    def step(scene, at):
        scene.kernel("stencil", at + 5, at + 10, at + 5000)
        scene.copy("device-to-device", at + 210, at + copy_at, at + copy_at + 2000, target=DEVICE)
        scene.receive(at + 100, at + 200, copy_at + 1810)

    analysis = repeated(tmp_path, step)
    receives = analysis.costs[analysis.trace.operations["kind"] == "receive"]
    for bound in ("hidden_low_ns", "hidden_ns", "hidden_high_ns"):
        assert receives[bound].tolist() == pytest.approx([hidden_us * 1000] * STEPS)
    assert analysis.devices["copy_overlap"][0] == hidden_us / 2000


def test_a_transfer_that_no_copy_shows_is_not_taken_for_hidden(tmp_path):
    def step(scene, at):
        scene.kernel("stencil", at + 5, at + 10, at + 5000)
        scene.receive(at + 100, at + 200, 5800)

    analysis = repeated(tmp_path, step)
    assert analysis.overlap.hidden_low == 0
    assert analysis.overlap.hidden_high > 0.3


@pytest.mark.parametrize("pack_is_apart", [False, True])
def test_syncs_in_a_row_are_one_early_sync_unless_a_launch_parts_them(tmp_path, pack_is_apart):
    def step(scene, at):
        scene.kernel("pack", at + 5, at + 20, at + 120, 2)
        scene.kernel("interior", at + (126 if pack_is_apart else 10), at + 130, at + 4130)
        scene.call("cudaStreamSynchronize", at + 15, 110, stream=2)
        scene.call("cudaStreamSynchronize", at + 130, 4005, stream=1)
        scene.send(at + 4200, at + 4201, 1001)

    costs = [finding.seconds for finding in found(repeated(tmp_path, step), "early-sync")]
    assert costs == ([] if pack_is_apart else [pytest.approx(STEPS * 1e-3, rel=0.01)])


@pytest.mark.parametrize(("stream", "launch", "is_held"), [(1, 20, True), (3, 20, False), (1, 4015, False)])
def test_a_staging_copy_that_the_device_held_back_gets_its_own_remedy(tmp_path, stream, launch, is_held):
    def step(scene, at):
        scene.kernel("interior", at + 5, at + 10, at + 4010, stream)
        scene.copy("device-to-host", at + launch, at + 4020, at + 4520, target=DEVICE)
        scene.send(at + 4600, at + 4601, 1001)

    (finding,) = found(repeated(tmp_path, step), "host-staging")
    assert ("held the copies back" in finding.remedy) == is_held


@pytest.mark.parametrize(
    ("on_cpu", "starved_rank", "exposed_us"), [(1, 0, 1000), (1, 1, 1000), (1, None, 0), (0, 0, 0)]
)
def test_a_cpu_kernel_hides_no_call_that_takes_a_workers_core(tmp_path, on_cpu, starved_rank, exposed_us):
    workers = {}

    def step(scene, at):
        for rank in {0, starved_rank} - {None}:
            if rank not in workers:
                workers[rank] = scene.job.worker(rank)
                scene.job[rank].fact("machine", "one")
            workers[rank].works(at + 20, at + 1000)
            (workers[rank].lacks_core if rank == starved_rank else workers[rank].works)(at + 1000, at + 2000)
            workers[rank].works(at + 2000, at + 5000)
        scene.kernel("interior", at + 5, at + 20, at + 5000, on_cpu=on_cpu)
        scene.send(at + 100, at + 101, 2900)

    analysis = repeated(tmp_path, step, ThreadedJob)
    assert compute_us(analysis) == STEPS * (4980 - exposed_us)
    assert any("held cores that they lacked" in note for note in analysis.notes) == bool(exposed_us)
