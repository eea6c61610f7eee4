"""The latency sweep against times worked out by hand."""

import pytest
from support import allreduces

import overlaptrace
from overlaptrace.predict import Scenario, prepare, sweep_latency


def swept(tmp_path, size, lowest=1e-7, highest=1e-3):
    traces = {
        build.__name__: prepare(overlaptrace.load(build(tmp_path / build.__name__, size)))
        for build in (allreduces.reduce_bcast, allreduces.allgather)
    }
    return sweep_latency(traces, lowest, highest, Scenario())


@pytest.mark.parametrize("size", [4, 32])
def test_both_allreduces_take_the_times_derived_by_hand(tmp_path, size):
    sweep = swept(tmp_path, size)
    for latency, row in (sweep.seconds * 1e6).iterrows():
        assert row["reduce_bcast"] == pytest.approx(allreduces.reduce_bcast_time(size, latency * 1e6))
        assert row["allgather"] == pytest.approx(allreduces.allgather_time(size, latency * 1e6))
    (crossover,) = sweep.crossovers
    assert crossover.latency_seconds * 1e6 == pytest.approx({4: 7 / 3, 32: 182 / 9}[size])
    assert allreduces.crossover(size) == pytest.approx(crossover.latency_seconds * 1e6)
    assert (crossover.faster_below, crossover.faster_above) == ("reduce_bcast", "allgather")


def test_a_range_beyond_the_crossover_has_none(tmp_path):
    assert swept(tmp_path, 4, lowest=1e-5).crossovers == ()
