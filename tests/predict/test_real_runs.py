"""Replays of recorded runs. They assert what no load on the machine can change; accuracy is a benchmark's."""

import pytest
from predict.runs import outlook_of
from support import mpis

import overlaptrace
from overlaptrace.predict import Scenario, predict, prepare
from overlaptrace.predict.graph import UNTIED

pytestmark = pytest.mark.alone

STEPS, BYTES = 4, 4 << 20


def traced_halo(mpi, folder, *flags):
    options = ("--steps", STEPS, "--messages", 1, "--bytes", BYTES, "--work-ms", 5)
    mpi.trace(folder, *mpi.build(mpis.SAMPLES / "halo.c"), *map(str, options), flags=flags)
    return overlaptrace.load(folder)


def test_a_recorded_halo_replays_on_a_slow_link(mpi, tmp_path):
    trace = traced_halo(mpi, tmp_path)
    base = prepare(trace)
    assert (base.graph.role != UNTIED).all()
    assert outlook_of(trace)[1].critical_path.lines["seconds"].sum() == pytest.approx(base.measured_ns * 1e-9)
    slow = predict(base, Scenario(bits_per_second=8e3))
    assert slow.predicted_seconds == pytest.approx(STEPS * BYTES / 1000, rel=0.01)


def test_a_calibrated_run_on_two_hosts_gives_its_link(two_hosts, tmp_path):
    (link,) = predict(prepare(traced_halo(two_hosts, tmp_path, "--calibrate")), Scenario()).traced_links
    assert (link.scope, link.latency_source) == ("inter-node", "calibration")
