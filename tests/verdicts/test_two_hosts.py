"""Two hosts with clocks of their own, joined at 1 Gbit/s."""

import shutil

import numpy as np
import pytest
from support import mpis
from support.two_hosts import CLOCK_STEP_SECONDS

import overlaptrace
from overlaptrace.analysis import analyse
from overlaptrace.read import format as fmt
from overlaptrace.read.format import Kind
from overlaptrace.render.report_json import report

pytestmark = pytest.mark.alone

TRUE_OFFSET_NS = CLOCK_STEP_SECONDS * 10**9


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    mpi, folder = mpis.two_hosts("1gbit"), tmp_path_factory.mktemp("two-hosts")
    program = [*mpi.build("misleading.c"), "exchange"]
    mpi.trace(folder / "plain", *program)
    mpi.trace(folder / "calibrated", *program, flags=["--calibrate"])
    assert mpi.trace(folder / "crashed", *program, "abort", check=False).returncode != 0
    return folder


def skew(folder, offset_ticks, drift):
    """Gives rank 1 another counter, and a clock that runs fast by `drift` from its first record on."""
    (path,) = folder.glob("rank1.*.otr")
    data = np.fromfile(path, np.uint8)
    records = data[fmt.HEADER.size :].view(fmt.RECORD)
    kind = records["kind"]
    first_ns = records["first"][kind == Kind.ANCHOR][0]
    records["first"][kind == Kind.ANCHOR] += np.rint(
        (records["first"][kind == Kind.ANCHOR] - first_ns) * drift
    ).astype(int)
    timed = np.isin(kind, [Kind.CALL, Kind.FAILED_CALL, Kind.EMPTY_POLL, Kind.FOLD, Kind.SLOW, Kind.ANCHOR])
    records["large"][timed] += offset_ticks
    for field in ("first", "second"):
        records[field][np.isin(kind, [Kind.LANDING, Kind.PING])] += offset_ticks
    data.tofile(path)


@pytest.mark.parametrize("name", ["plain", "calibrated", "crashed"])
def test_the_true_offset_lies_within_the_stated_bound(traces, name):
    trace = overlaptrace.load(traces / name)
    summary = report(analyse(trace))
    assert [rank["host"] for rank in summary["ranks"]] == ["node0", "node1"]
    assert summary["messages"]["matched"] >= 10
    assert summary["messages"]["received_before_sent"] == 0
    assert abs(trace.ranks["clock_offset_ns"][1] - TRUE_OFFSET_NS) * 1e-9 <= summary["clock_error_seconds"]


@pytest.mark.parametrize("name", ["plain", "calibrated"])
def test_an_injected_offset_and_drift_are_taken_out(traces, tmp_path, name):
    skewed = shutil.copytree(traces / name, tmp_path / name)
    skew(skewed, 7 * 10**14, 100e-6)
    before, after = overlaptrace.load(traces / name), overlaptrace.load(skewed)
    assert abs(after.ranks["clock_offset_ns"][1] - TRUE_OFFSET_NS) <= after.ranks["clock_error_ns"][1]
    # Rank 1's last call lands where it did, within both bounds. Drift left in would move it by 100 ppm.
    last, error = (
        [t.ranks[column].to_numpy() for t in (before, after)] for column in ("end_ns", "clock_error_ns")
    )
    assert abs(np.diff(last[0]) - np.diff(last[1])) <= error[0][1] + error[1][1]
    assert report(analyse(after))["messages"]["received_before_sent"] == 0


def test_calibration_measures_the_link_and_stays_out_of_the_programs_figures(traces):
    plain, calibrated = (
        report(analyse(overlaptrace.load(traces / name))) for name in ("plain", "calibrated")
    )
    assert calibrated["messages"] == plain["messages"]
    assert {name: call["count"] for name, call in calibrated["calls"].items()} == {
        name: call["count"] for name, call in plain["calls"].items()
    }
    assert [row["name"] for row in calibrated["breakdowns"]["scope"] if row["count"]] == ["inter-node"]
    assert (plain["overlap"]["basis"], calibrated["overlap"]["basis"]) == ("observed", "calibrated")
    # No megabyte crosses a 1 Gbit/s link much faster than 8 ns a byte, however loaded the machine is.
    largest = overlaptrace.load(traces / "calibrated").links.iloc[-1]
    assert largest["exchange_ns"] >= 7 * (largest["bytes"] - (128 << 10))


def test_a_default_run_tells_whether_a_waited_exchange_is_hidden(traces, tmp_path):
    """MPICH hands a megabyte to the kernel at once. Open MPI first asks the receiver, which is at work."""
    mpi = mpis.two_hosts("1gbit", "openmpi")
    mpi.trace(tmp_path, *mpi.build("misleading.c"), "exchange")
    assert analyse(overlaptrace.load(tmp_path)).overlap.hidden_high < 0.25
    analysis = analyse(overlaptrace.load(traces / "plain"))
    arrivals = analysis.trace.arrivals
    # The shaper sets the rate, however loaded the machine is.
    assert (arrivals["bytes"] / arrivals["duration_ns"]).median() == pytest.approx(0.12, rel=0.5)
    assert analysis.overlap.hidden > 0.4


@pytest.mark.parametrize(
    ("name", "is_hidden"), [("mpich", True), pytest.param("openmpi", False, marks=pytest.mark.slow)]
)
def test_so_does_an_experiment(tmp_path, name, is_hidden):
    mpi = mpis.two_hosts("250mbit", name)
    mpi.trace(tmp_path, "env", "STEPS=42", *mpi.build("misleading.c"), "exchange", flags=["--experiment"])
    measured = analyse(overlaptrace.load(tmp_path)).experiment
    assert (measured.hidden > 0.5) == is_hidden
