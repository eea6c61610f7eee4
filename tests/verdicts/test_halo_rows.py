"""The halo reproducer on real MPIs, under the settings whose behaviour is known."""

import pytest
from support import mpis

import overlaptrace
from overlaptrace.analysis import analyse

pytestmark = pytest.mark.alone

PROGRESS_KINDS = {"blocking-test", "deferred-start", "serialized-messages"}
ROWS = {
    "openmpi": ("openmpi", {}, {"blocking-test", "deferred-start"}),
    "mpich": ("mpich", {}, PROGRESS_KINDS),
    "mpich-no-cma": ("mpich", {"MPIR_CVAR_CH4_CMA_ENABLE": "0"}, {"deferred-start", "serialized-messages"}),
    "openmpi-no-cma": ("openmpi", {"OMPI_MCA_smsc": "^cma"}, {"deferred-start"}),
    "intel-fragments": ("intel", mpis.INTEL_FRAGMENTS, {"deferred-start", "serialized-messages"}),
    "mpich-progress-thread": ("mpich", {"MPIR_CVAR_ASYNC_PROGRESS": "1"}, set()),
}


def line_of(source, text):
    lines = (mpis.SAMPLES / source).read_text().splitlines()
    return f"{source}:{next(number for number, line in enumerate(lines, start=1) if text in line)}"


def traced_halo(folder, row, *arguments, source="halo.c", flags=(), env=None):
    name, row_env, _ = ROWS[row]
    env = row_env if env is None else env
    mpi = mpis.require(name)
    program = mpi.build(mpis.SAMPLES / source)
    result = mpi.trace(folder, *program, "--steps", "10", *arguments, env=env, flags=flags)
    assert "all values correct" in result.stdout
    return analyse(overlaptrace.load(folder))


def progress_findings(analysis):
    return {
        finding.kind: finding for finding in reversed(analysis.findings) if finding.kind in PROGRESS_KINDS
    }


@pytest.mark.parametrize(
    ("row", "shape"),
    [*((row, "one-way") for row in ROWS), *((row, "symmetric") for row in list(ROWS)[:4])],
)
def test_each_setting_gives_its_known_findings(tmp_path, row, shape):
    analysis = traced_halo(tmp_path, row, *["--one-way"] * (shape == "one-way"))
    found, expected = progress_findings(analysis), ROWS[row][2]
    assert set(found) == expected
    assert {finding.basis for finding in found.values()} <= {"observed"}
    (answers,) = analysis.progress.itertuples()
    assert answers.site == line_of("halo.c", "MPI_Startall(")
    assert bool(answers.test_blocks) == ("blocking-test" in expected)
    assert (answers.start_transfers is False) == ("deferred-start" in expected)


def test_intel_mpi_at_its_defaults_defers_the_start(tmp_path):
    """Whether its Tests block too depends on the processor."""
    analysis = traced_halo(tmp_path, "intel-fragments", "--one-way", env={})
    assert progress_findings(analysis)["deferred-start"].basis == "observed"


def test_python_findings_name_the_users_lines_and_show_false_overlap(tmp_path):
    analysis = traced_halo(tmp_path, "openmpi", "--work-ms", "60", source="halo.py")
    found = progress_findings(analysis)
    assert found["blocking-test"].site == line_of("halo.py", "Testall(")
    assert found["deferred-start"].site == line_of("halo.py", "Startall(requests[early:])")
    assert analysis.overlap.apparent > 0.5
    assert analysis.overlap.hidden_low < 0.15


@pytest.mark.parametrize("row", ["openmpi", "mpich"])
@pytest.mark.parametrize(
    ("watch", "basis"), [("read", "inferred"), ("off", "inferred"), ("mark", "observed")]
)
@pytest.mark.slow_on_openmpi
def test_data_that_never_changes_is_observed_only_with_marks(tmp_path, row, watch, basis):
    analysis = traced_halo(tmp_path, row, "--one-way", "--same-data", flags=["--watch", watch])
    assert progress_findings(analysis)["deferred-start"].basis == basis
    assert analysis.progress["basis"].tolist() == [basis]
    assert any("--watch mark" in note for note in analysis.notes) == (watch == "read")


def test_a_sampler_sees_messages_land_inside_one_long_test(tmp_path):
    trace = traced_halo(tmp_path, "openmpi", "--one-way", flags=["--watch-every", "100us"]).trace
    tests = trace.calls[(trace.calls["rank"] == 1) & (trace.calls["function"] == "MPI_Testall")]
    seen = trace.landings["seen_ns"].to_numpy()[:, None]
    inside = (seen > tests["start_ns"].to_numpy() + 100_000) & (seen < tests["end_ns"].to_numpy() - 100_000)
    assert inside.any()
