import dataclasses

import numpy as np
import pytest
from viewer import scenes

from overlaptrace import figures
from overlaptrace.analysis import analyse
from overlaptrace.trace import table


def series(figure):
    return {trace.name: trace for trace in figure.data}


def test_causes_add_up_to_the_exposed_time(halo_analysis):
    figure = figures.exposed_by_cause(halo_analysis)
    assert figure.layout.yaxis.title.text == "exposed time (ms)"
    assert sum(bars.y.sum() for bars in figure.data) == pytest.approx(
        halo_analysis.overlap.exposed_seconds * 1e3
    )


def test_the_slow_step_stands_out(halo_analysis):
    exposed = series(figures.overlap_per_step(halo_analysis))["transfer"]
    assert exposed.x[np.argmax(exposed.y)] == scenes.SLOW_STEP + 1
    assert np.median(exposed.y) == pytest.approx(8, abs=0.05)


def test_each_test_gets_the_bytes_that_landed_in_it(halo_analysis):
    tests = series(figures.test_duration_against_bytes(halo_analysis))["Test, observed"]
    assert tests.x.tolist() == [8] * 48
    assert sorted(set(tests.y.round(2))) == [2, 2.4]


def test_unwatched_bytes_count_in_the_call_that_completed_them():
    analysis = analyse(dataclasses.replace(scenes.halo(), landings=table("landings")))
    assert series(figures.test_duration_against_bytes(analysis))["Test, inferred"].x.tolist() == [32] * 12


def test_the_matrix_has_a_row_for_each_sender(halo_analysis):
    sent = figures.communication_matrix(halo_analysis).data[0].z
    np.testing.assert_equal(sent, [[np.nan, 48 * scenes.MESSAGE_BYTES], [np.nan, np.nan]])


def test_a_chart_with_nothing_to_show_says_why():
    matrix = figures.all_figures(analyse(scenes.gpu_only()))[-1]
    assert not matrix.data and "no point-to-point" in matrix.layout.annotations[0].text


def test_a_step_counts_what_a_collectives_kernel_hid():
    steps = table(
        "regions",
        rank=0,
        lane=0,
        name="step",
        start_ns=[0, 9 * scenes.MS],
        end_ns=[9 * scenes.MS, 11 * scenes.MS],
    )
    bars = series(figures.overlap_per_step(analyse(dataclasses.replace(scenes.gpu_only(), regions=steps))))
    assert (bars["hidden"].y.tolist(), bars["transfer"].y.tolist()) == ([2, 1], [0, 1])
